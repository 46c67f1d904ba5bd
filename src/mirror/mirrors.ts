import { isDeepStrictEqual } from 'node:util';
import type { MirrorRecord } from '../control/mirror-records.js';
import { Chore } from '../platform/chore.js';
import type { Procedure } from '../replication/calls.js';
import type { CounterFamily, Metrics } from '../telemetry/metrics.js';
import type { Commons } from './commons.js';
import { Copier, type CopierParts, type MirrorSite } from './copier.js';
import { exportMirrorMetrics } from './metrics.js';
import { Pacer, type PacerParts } from './pace.js';
import { SourceClient, type SourceParts } from './source/client.js';
import type { MirrorReport } from './status.js';
import { TopicFollower, type TopicFollowerParts } from './topic-follower.js';

const ROUTE_MS = 100;
const FOLLOW_MS = 2000;
const REPORT_TIMEOUT_MS = 2000;
const NO_REPORT: MirrorReport = { partitions: [], problems: [] };

export interface MirrorParts extends CopierParts, TopicFollowerParts, PacerParts, SourceParts, Commons {
  readonly metrics: Metrics;
}

/** One mirror's work on this node. */
class RunningMirror implements MirrorSite {
  client: SourceClient;
  private readonly copier: Copier;
  private readonly follower: TopicFollower;
  private readonly chores: Chore[];
  /** Why the last review of the partitions failed. */
  private fault: string | undefined;
  private isClosed = false;

  constructor(
    private readonly parts: MirrorParts,
    readonly tenant: string,
    readonly name: string,
    public record: MirrorRecord,
    pacer: Pacer,
    private readonly copiedBytes: CounterFamily,
  ) {
    this.client = new SourceClient(parts, record);
    this.copier = new Copier(parts, this, pacer);
    this.follower = new TopicFollower(parts, this);
    this.chores = [
      new Chore(parts.clock, ROUTE_MS, () => this.reviewCopies(), parts.fail),
      new Chore(parts.clock, FOLLOW_MS, () => this.follower.review(), parts.fail),
    ];
    for (const chore of this.chores) chore.hasten();
  }

  get isHalted(): boolean {
    return this.isClosed || this.record.isHalted === true;
  }

  report(): MirrorReport {
    const faults = this.fault === undefined ? [] : [{ topic: null, message: this.fault }];
    return { partitions: this.copier.statuses(), problems: [...this.follower.problems, ...faults] };
  }

  counted(sizeBytes: number): void {
    this.copiedBytes.cell(this.tenant, this.name).value += sizeBytes;
  }

  revise(record: MirrorRecord): void {
    const before = this.record;
    this.record = record;
    if (isDeepStrictEqual(before.source, record.source) && before.isHalted === record.isHalted) return;
    this.client.close();
    this.client = new SourceClient(this.parts, record);
    this.copier.startOver();
  }

  close(): void {
    this.isClosed = true;
    for (const chore of this.chores) chore.stop();
    this.client.close();
  }

  private async reviewCopies(): Promise<void> {
    this.fault = await this.copier.review().then(
      () => undefined,
      (error: unknown) => this.copier.explain(error),
    );
  }
}

/** Keeps this node's part of every mirror in step with their records. */
export class Mirrors {
  /** By tenant and name. */
  private readonly running = new Map<string, RunningMirror>();
  private readonly pacer: Pacer;
  private readonly copiedBytes: CounterFamily;
  private readonly askReport: Procedure<{ tenant: string; name: string }, MirrorReport>;
  private readonly unsubscribe: () => void;

  constructor(private readonly parts: MirrorParts) {
    const { view, calls, metrics } = parts;
    this.pacer = new Pacer(parts);
    this.copiedBytes = exportMirrorMetrics(metrics, () => this.running.values());
    this.askReport = calls.define('mirrorReport', ({ tenant, name }: { tenant: string; name: string }) =>
      Promise.resolve(this.running.get(`${tenant}/${name}`)?.report() ?? NO_REPORT),
    );
    this.unsubscribe = view.subscribe(({ tenants }) => {
      if (tenants.size > 0) this.reconcile();
    });
    this.reconcile();
  }

  /** From every node that answers. A partition without a leader is missing, and each other is there once. */
  async report(tenant: string, name: string): Promise<MirrorReport> {
    const { view, membership } = this.parts;
    const asked = membership.liveNodes().map(async ({ nodeId }) => {
      const { partitions, problems } = (await this.askReport(nodeId, { tenant, name }, REPORT_TIMEOUT_MS)) ?? NO_REPORT;
      const leads = ({ topic, index }: { topic: string; index: number }): boolean =>
        view.topic(tenant, topic)?.partitions[index]?.assignment.leader?.nodeId === nodeId;
      return { partitions: partitions.filter(leads), problems };
    });
    const reports = await Promise.all(asked);
    return {
      partitions: reports.flatMap(({ partitions }) => partitions),
      problems: reports.flatMap(({ problems }) => problems),
    };
  }

  close(): void {
    this.unsubscribe();
    for (const mirror of this.running.values()) mirror.close();
    this.running.clear();
  }

  private reconcile(): void {
    const { parts, running, pacer } = this;
    const { tenants } = parts.view;
    for (const [key, mirror] of running) {
      const record = tenants.get(mirror.tenant)?.mirrors.get(mirror.name)?.value;
      if (record?.id === mirror.record.id && !tenants.isDeleting(mirror.tenant)) {
        if (record !== mirror.record) mirror.revise(record);
        continue;
      }
      mirror.close();
      pacer.forget(mirror.record.id);
      running.delete(key);
    }
    for (const { name: tenant, mirrors } of tenants.all()) {
      for (const [name, { value }] of mirrors) {
        if (running.has(`${tenant}/${name}`) || tenants.isDeleting(tenant)) continue;
        running.set(`${tenant}/${name}`, new RunningMirror(parts, tenant, name, value, pacer, this.copiedBytes));
      }
    }
  }
}
