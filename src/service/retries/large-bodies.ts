// The bodies of waiting records that are too large for one operation, and so follow their entries in parts.
import { ErrorCode } from '../../../wire/errors.js';
import type { DecodedRecord } from '../../../wire/records.js';
import type { GroupKey } from '../../coordinator/groups/records.js';
import type { Lane } from '../../coordinator/retries/lane.js';
import type { Entry } from '../../coordinator/retries/queue.js';
import { joinBody, splitBody } from '../../coordinator/retries/record-codec.js';
import type { Place } from '../../coordinator/retries/records.js';
import type { RetryDesk } from './desk.js';

export class LargeBodies {
  private readonly copying = new WeakMap<Lane, Promise<ErrorCode>>();

  constructor(private readonly desk: RetryDesk) {}

  /** Whoever sets records aside waits for this, so that none depends on its topic once its member is told. */
  async copy(key: GroupKey, place: Place): Promise<ErrorCode> {
    const lane = this.desk.peek(key)?.store.lane(key, place);
    while (lane !== undefined && lane.uncopied.size > 0) {
      const known = this.copying.get(lane) ?? this.copyFirst(lane).finally(() => this.copying.delete(lane));
      this.copying.set(lane, known);
      const errorCode = await known;
      if (errorCode !== ErrorCode.None) return errorCode;
    }
    return ErrorCode.None;
  }

  /** From its parts, or from its topic while some are missing. Undefined if neither has it. */
  async read(key: GroupKey, place: Place, { offset, partsAt }: Entry): Promise<DecodedRecord | undefined | ErrorCode> {
    const { desk } = this;
    if (partsAt === undefined || partsAt.includes(-1)) return desk.readRecord(key, place, offset);
    const logOffsets = [...partsAt];
    const errorCode = await desk.committed(key);
    if (errorCode !== ErrorCode.None) return errorCode;
    const values = await desk.readBack(key, logOffsets);
    if (values === undefined) return ErrorCode.NotCoordinator;
    const parts = logOffsets.flatMap((logOffset) => values.get(logOffset) ?? []);
    return parts.length < logOffsets.length ? undefined : joinBody(parts, offset);
  }

  /** Each part is committed before the next, so that the groups which share the log get their turns. */
  private async copyFirst(lane: Lane): Promise<ErrorCode> {
    const { key, topicId, partitionIndex } = lane;
    const entry = lane.uncopied.values().next().value!;
    const { offset } = entry;
    const body = await this.desk.readRecord(key, lane, offset);
    if (typeof body === 'number') return body;
    // One that its topic has lost becomes a dead letter when it is due.
    for (const [index, value] of body === undefined ? [] : splitBody(body, entry.partsAt!.length).entries()) {
      const errorCode = await this.desk.write<ErrorCode>(key, ({ store }) => {
        const isWanted = store.lane(key, lane)?.entries.get(offset) === entry && entry.partsAt![index] === -1;
        const part = { kind: 'part', key, topicId, partitionIndex, offset, index, value } as const;
        return { records: isWanted ? [part] : [], reply: ErrorCode.None };
      });
      if (errorCode !== ErrorCode.None) return errorCode;
    }
    lane.uncopied.delete(entry);
    return ErrorCode.None;
  }
}
