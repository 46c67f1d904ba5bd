import { ManualClock } from '../../../platform/testing/manual-clock.js';
import { Metrics } from '../../../telemetry/metrics.js';
import type { Quotas } from '../definitions.js';
import { type Bulletin, QuotaLedger } from '../ledger.js';
import type { TenantMeter } from '../meter.js';

export const TENANT = 'acme';
const LATENCY_MS = 3;
const TIMEOUT_MS = 1000;

/** Ledgers that talk to each other through JSON, over one fake clock. */
export class QuotaCluster {
  readonly clock = new ManualClock();
  readonly ledgers: QuotaLedger[] = [];
  readonly storedBytes: number[];
  bulletinCount = 0;
  completeCount = 0;
  /** Whether messages between two nodes are lost. */
  isCut: (from: number, to: number) => boolean = () => false;
  /** Whether the nodes have noticed. */
  isCutKnown = true;
  private readonly processIds: number[];

  constructor(nodeCount: number) {
    this.storedBytes = Array.from({ length: nodeCount }, () => 0);
    this.processIds = this.storedBytes.map(() => 0);
    for (const nodeId of this.processIds.keys()) this.restart(nodeId);
  }

  meter(nodeId: number): TenantMeter {
    return this.ledgers[nodeId]!.meterOf(TENANT);
  }

  configure(limits: Quotas | undefined): void {
    for (const ledger of this.ledgers) ledger.configure(TENANT, limits);
  }

  /** The new process knows nothing, not even the limits. */
  restart(nodeId: number): void {
    this.ledgers[nodeId]?.close();
    this.processIds[nodeId]!++;
    this.ledgers[nodeId] = new QuotaLedger({
      nodeId,
      clock: this.clock,
      metrics: new Metrics(),
      peers: () =>
        this.processIds
          .map((id, peerId) => ({
            nodeId: peerId,
            processId: this.isCutKnown && this.isCut(nodeId, peerId) ? undefined : id,
          }))
          .filter((peer) => peer.nodeId !== nodeId),
      send: (peerId, bulletin) => this.send(peerId, JSON.parse(JSON.stringify(bulletin)) as Bulletin),
      storedBytes: () => this.storedBytes[nodeId]!,
      groupCount: () => 0,
    });
  }

  private send(peerId: number, bulletin: Bulletin): Promise<boolean> {
    const isLost = this.isCut(bulletin.nodeId, peerId);
    this.bulletinCount++;
    if (bulletin.isComplete) this.completeCount++;
    return new Promise((resolve) => {
      this.clock.after(isLost ? TIMEOUT_MS : LATENCY_MS, () => {
        if (!isLost) this.ledgers[peerId]!.receive(bulletin);
        resolve(!isLost);
      });
    });
  }
}
