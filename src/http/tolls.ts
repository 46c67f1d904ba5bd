// Holds HTTP requests to their tenant's quotas, on the meters that Kafka connections use too.
import type { Socket } from 'node:net';
import type { QuotaName } from '../tenancy/quotas/definitions.js';
import { RATES_OF, type TenantMeter } from '../tenancy/quotas/meter.js';
import { problem, type Reply, retryAfter } from './reply.js';
import type { Route } from './route.js';

/** Kafka clients wait in line and take all that comes free, so beside them a request has to wait as well. */
const PATIENCE_MS = 1000;

export class Tolls {
  private readonly counted = new WeakMap<Socket, TenantMeter>();

  /** Answers with `serve`, unless the tenant is over a quota. */
  async pass(meter: TenantMeter, socket: Socket, route: Route, serve: () => Promise<Reply>): Promise<Reply> {
    const { quota: kind = 'other' } = route;
    const crowding = this.countConnection(meter, socket);
    if (crowding !== undefined) return overQuota(crowding, 0);
    if (!meter.isLimited || kind === 'urgent') return serve();
    const quota = (kind === 'fetch' ? meter.debt(RATES_OF.other)?.quota : undefined) ?? (await this.queue(meter, kind));
    if (quota !== undefined)
      return overQuota(meter.refuse(quota), meter.debt([...RATES_OF[kind], ...RATES_OF.other])?.waitMs ?? 0);
    // A fetch waits by design, so it would use up the requests in flight while doing nothing.
    const weight = kind === 'fetch' ? 0 : 1;
    meter.add('requests.in.flight', weight);
    try {
      return await serve();
    } finally {
      meter.add('requests.in.flight', -weight);
    }
  }

  /** Gives the quota that is in the way, if one is. */
  private queue(
    meter: TenantMeter,
    kind: keyof typeof RATES_OF,
  ): Promise<QuotaName | undefined> | QuotaName | undefined {
    const line = meter.lines[kind];
    const quota = line.blockedBy();
    if (quota === undefined || line.isEmpty) return quota;
    return new Promise((resolve) =>
      line.join({ released: (hasTurn, last) => resolve(hasTurn ? undefined : last) }, PATIENCE_MS),
    );
  }

  /** A connection counts for the tenant of its latest request, as a proxy may use one for several. */
  private countConnection(meter: TenantMeter, socket: Socket): string | undefined {
    const earlier = this.counted.get(socket);
    if (earlier === meter || socket.destroyed) return undefined;
    const refusal = meter.checkRoom('connections');
    if (refusal !== undefined) return refusal;
    if (earlier === undefined) socket.once('close', () => this.counted.get(socket)!.add('connections', -1));
    earlier?.add('connections', -1);
    this.counted.set(socket, meter);
    meter.hasConnected = true;
    meter.add('connections', 1);
    return undefined;
  }
}

function overQuota(message: string, waitMs: number): Reply {
  return problem(429, message, retryAfter(waitMs), { code: 'ThrottlingQuotaExceeded' });
}
