import type { Membership } from '../control/membership.js';
import { type Clock, sleep } from '../platform/clock.js';
import type { PeerCalls, Procedure } from '../replication/calls.js';

const ANSWER_TIMEOUT_MS = 5000;
export const CONNECTIONS_LISTED_MAX = 1000;

/** A client's connection, with totals since it opened. */
export interface CountedConnection {
  /** The tenant is empty until it has logged in. */
  readonly caller: { readonly tenant: string; readonly user: string; readonly host: string; readonly clientId: string };
  readonly totals: readonly [requests: number, bytesIn: number, bytesOut: number];
}

export interface Rates {
  requestsPerSecond: number;
  bytesInPerSecond: number;
  bytesOutPerSecond: number;
}

export interface Survey {
  /** Over all of each tenant's connections, busiest first. */
  readonly tenants: (Rates & { readonly tenant: string; connections: number })[];
  /** The busiest. */
  readonly connections: (Rates & CountedConnection['caller'] & { readonly nodeId: number })[];
}

export interface SurveyQuery {
  readonly tenant: string | undefined;
  readonly limit: number;
  readonly sampleMs: number;
}

export interface SurveyParts {
  readonly nodeId: number;
  readonly membership: Membership;
  readonly calls: PeerCalls;
  readonly clock: Clock;
}

/** Measures the client connections of every node, only while someone asks. It spans tenants, so it is for operators. */
export class ConnectionSurvey {
  /** Those of each listener, which is made before the services. */
  readonly sources: Iterable<CountedConnection>[] = [];
  private readonly askNode: Procedure<SurveyQuery, Survey>;

  constructor(private readonly parts: SurveyParts) {
    this.askNode = parts.calls.define('connections', (query: SurveyQuery) => this.surveyHere(query));
  }

  async survey(query: SurveyQuery): Promise<Survey & { silentNodeIds: number[] }> {
    const nodeIds = this.parts.membership.liveNodes().map(({ nodeId }) => nodeId);
    const answers = await Promise.all(nodeIds.map((id) => this.askNode(id, query, query.sampleMs + ANSWER_TIMEOUT_MS)));
    const surveys = answers.filter((answer) => answer !== undefined);
    return {
      tenants: summed(surveys.flatMap(({ tenants }) => tenants)),
      connections: surveys
        .flatMap(({ connections }) => connections)
        .sort(busiestFirst)
        .slice(0, query.limit),
      silentNodeIds: nodeIds.filter((_, at) => answers[at] === undefined),
    };
  }

  private openConnections(): CountedConnection[] {
    return this.sources.flatMap((source) => [...source]);
  }

  private async surveyHere({ tenant, limit, sampleMs }: SurveyQuery): Promise<Survey> {
    const { nodeId, clock } = this.parts;
    const startMs = clock.monotonicMs();
    const before = new Map(this.openConnections().map((each) => [each, each.totals]));
    await sleep(clock, sampleMs);
    const seconds = (clock.monotonicMs() - startMs) / 1000;
    const connections: Survey['connections'] = [];
    for (const connection of this.openConnections()) {
      const { caller, totals } = connection;
      if (tenant !== undefined && caller.tenant !== tenant) continue;
      const rate = (at: 0 | 1 | 2): number => Math.ceil((totals[at] - (before.get(connection)?.[at] ?? 0)) / seconds);
      connections.push({
        nodeId,
        ...caller,
        requestsPerSecond: rate(0),
        bytesInPerSecond: rate(1),
        bytesOutPerSecond: rate(2),
      });
    }
    return {
      tenants: summed(connections.map((each) => ({ ...each, connections: 1 }))),
      connections: connections.sort(busiestFirst).slice(0, limit),
    };
  }
}

function summed(parts: Survey['tenants']): Survey['tenants'] {
  const sums = new Map<string, Survey['tenants'][number]>();
  for (const part of parts) {
    const { tenant } = part;
    const sum = sums.get(tenant) ?? {
      tenant,
      connections: 0,
      requestsPerSecond: 0,
      bytesInPerSecond: 0,
      bytesOutPerSecond: 0,
    };
    for (const name of ['connections', 'requestsPerSecond', 'bytesInPerSecond', 'bytesOutPerSecond'] as const)
      sum[name] += part[name];
    sums.set(tenant, sum);
  }
  return [...sums.values()].sort(busiestFirst);
}

function busiestFirst(a: Rates, b: Rates): number {
  return b.bytesInPerSecond + b.bytesOutPerSecond - a.bytesInPerSecond - a.bytesOutPerSecond;
}
