import type { Settings } from '../config/settings.js';
import type { Procedure } from '../replication/calls.js';
import { LEADERS, REPLICAS } from './balance-measures.js';
import { staysUneven, type TrafficSample } from './balance-traffic.js';
import type { Membership } from './membership.js';
import { Load, type LoadEntry } from './placement.js';

/** How many samples make up `traffic.rebalance.delay.ms`. */
const TRAFFIC_SAMPLE_COUNT = 10;
const ANSWER_TIMEOUT_MS = 5000;

/** What has been written through one node since it was last asked, in bytes a second. */
export interface TrafficReport {
  readonly load: readonly LoadEntry[];
  readonly busiest: readonly (readonly [logId: number, bytesPerSecond: number])[];
  /** The mean of the other partitions that it leads. */
  readonly others: number;
}

export interface TrafficWatchParts {
  readonly nodeId: number;
  readonly membership: Membership;
  readonly settings: Settings;
  readonly askTraffic: Procedure<null, TrafficReport>;
}

/** While this node is the controller, keeps an unbroken run of the latest samples of all nodes' traffic. */
export class TrafficWatch {
  readonly periodMs: number;
  private samples: TrafficSample[] = [];
  private hasNews = false;

  constructor(private readonly parts: TrafficWatchParts) {
    this.periodMs = Math.ceil(parts.settings['traffic.rebalance.delay.ms'] / TRAFFIC_SAMPLE_COUNT);
  }

  /** Call every `periodMs`. */
  async sample(): Promise<void> {
    const { nodeId, membership, settings, askTraffic } = this.parts;
    const nodeIds = membership.liveNodes().map((node) => node.nodeId);
    const isOn = settings['auto.leader.rebalance.enable'] || settings['auto.replica.rebalance.enable'];
    if (!isOn || nodeIds.length < 2 || membership.controllerId() !== nodeId) return this.forget();
    const reports = await Promise.all(nodeIds.map((id) => askTraffic(id, null, ANSWER_TIMEOUT_MS)));
    // A node that does not answer would look idle, and be given more.
    if (!reports.every((report) => report !== undefined)) return this.forget();
    const sample = combine(new Map(reports.map((report, at) => [nodeIds[at]!, report])));
    this.samples = [...this.samples, sample].slice(-TRAFFIC_SAMPLE_COUNT);
    this.hasNews = true;
  }

  /** The samples, once for each new one, if some two of the nodes are uneven in a full run of them. */
  takeIfUneven(nodeIds: readonly number[]): readonly TrafficSample[] | undefined {
    const { samples, hasNews } = this;
    this.hasNews = false;
    if (!hasNews || samples.length < TRAFFIC_SAMPLE_COUNT) return undefined;
    const isUneven = [LEADERS, REPLICAS].some((measure) =>
      nodeIds.some((from) => nodeIds.some((to) => staysUneven(samples, measure, from, to))),
    );
    return isUneven ? samples : undefined;
  }

  /** Call when partitions move. Nothing is then moved for its traffic until a whole new run has been seen. */
  forget(): void {
    this.samples = [];
  }
}

function combine(reports: ReadonlyMap<number, TrafficReport>): TrafficSample {
  const sample = { load: new Load(), busiest: new Map<number, number>(), others: new Map<number, number>() };
  for (const [nodeId, { load, busiest, others }] of reports) {
    sample.load.merge(load);
    // A partition whose leader has changed is in two reports.
    for (const [logId, rate] of busiest) sample.busiest.set(logId, (sample.busiest.get(logId) ?? 0) + rate);
    sample.others.set(nodeId, others);
  }
  return sample;
}
