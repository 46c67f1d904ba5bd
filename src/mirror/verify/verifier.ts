import { ErrorCode } from '../../../wire/errors.js';
import { Refusal } from '../../control/refusal.js';
import { randomUuid } from '../../platform/random.js';
import type { Procedure } from '../../replication/calls.js';
import type { CutoverParts, Subject } from '../cutover/parts.js';
import type { Positions } from '../cutover/positions.js';
import { CopySides } from './sides.js';
import { Verification, type VerificationReport } from './verification.js';

const RUNNING_MAX = 4;
const CALL_TIMEOUT_MS = 5000;

interface Query {
  readonly mirrorId: string;
  readonly id: string;
}

/** This node's verifications. An id begins with its node's, so any node can be asked about it. */
export class Verifier {
  private readonly runs = new Map<string, Verification>();
  private readonly sides: CopySides;
  private readonly askNode: Procedure<Query, VerificationReport | null>;

  constructor(
    private readonly parts: CutoverParts,
    private readonly positions: Positions,
  ) {
    this.sides = new CopySides(parts);
    this.askNode = parts.calls.define('mirrorVerification', ({ mirrorId, id }: Query) => {
      const run = this.runs.get(id);
      return Promise.resolve(run?.subject.record.id === mirrorId ? run.look() : null);
    });
  }

  /** Takes over the subject's client. */
  start(subject: Subject): VerificationReport | Refusal {
    const { parts, runs, positions, sides } = this;
    for (const [id, run] of runs) if (run.isAbandoned && !run.isRunning) runs.delete(id);
    if ([...runs.values()].filter(({ isRunning }) => isRunning).length >= RUNNING_MAX)
      return new Refusal(
        ErrorCode.ThrottlingQuotaExceeded,
        `A node runs at most ${RUNNING_MAX} verifications at once.`,
      );
    const id = `${parts.nodeId}.${randomUuid(parts.random).replaceAll(/\W/g, '')}`;
    const run = new Verification(parts, { positions, sides }, subject, id);
    runs.set(id, run);
    run.run().catch(parts.fail);
    return run.look();
  }

  async find(mirrorId: string, id: string): Promise<VerificationReport | Refusal> {
    const found = await this.askNode(Number.parseInt(id), { mirrorId, id }, CALL_TIMEOUT_MS);
    return found ?? new Refusal(ErrorCode.ResourceNotFound, 'There is no such verification, or its node has stopped.');
  }

  close(): void {
    for (const { subject } of this.runs.values()) subject.client.close();
  }
}
