import { ZERO_UUID } from '../../../wire/codec.js';
import type { TopicInfo } from '../../control/view.js';
import type { RemoteLinkage } from '../../service/mirror-terms.js';
import { SourceError } from '../source/connection.js';
import { readLinkages, setFences } from '../source/fence.js';
import { Landmark } from '../source/offsets.js';
import { orSourceError, placeOf, surveyOffsets } from '../source/survey.js';
import { selectTopics } from '../source/topics.js';
import { fenceOwnerOf } from './fencing.js';
import { type CutoverParts, type Subject, topicsOf } from './parts.js';

/** Offsets that the old side has, and the promoted one never got. */
export interface Stranded {
  readonly topic: string;
  readonly partition: number;
  readonly fromOffset: number;
  readonly endOffset: number;
}

/** Whether the other cluster's topic was made a copy of this one after anything that tied them the other way. */
export function descendsFrom(remote: RemoteLinkage | undefined, { topicId, record }: TopicInfo): boolean {
  return remote?.copyOf === topicId && remote.epochFloor > (record.mirror?.epochFloor ?? 0);
}

/**
 * Looks at the source of a promoted mirror, and fences it if it is a Quorate that was away until now. A partition whose
 * leader does not answer keeps its entry in `before`. Rejects with SourceError.
 */
export async function findStranded(
  { view }: Pick<CutoverParts, 'view'>,
  subject: Subject,
  before: readonly Stranded[],
): Promise<{ stranded: Stranded[]; problems: string[] }> {
  const { client } = subject;
  const owner = fenceOwnerOf(subject);
  const promoted = new Map(topicsOf(view, subject).map((topic) => [topic.name, topic]));
  const listed = selectTopics((await client.metadata(null)).topics, '.*').filter(({ name }) => promoted.has(name));
  const ends = await surveyOffsets(client, listed, Landmark.Latest);
  // After the ends, so that what a reversed mirror has copied back is never taken for a stray write.
  const linkages = await readLinkages(
    client,
    listed.map(({ name }) => name),
  );
  const sources = listed.filter(({ name }) => {
    const topic = promoted.get(name)!;
    // A reversal may have made it another mirror's copy meanwhile. Its source is then the side in use.
    return topic.record.mirror?.mirrorId === subject.record.id && !descendsFrom(linkages.get(name), topic);
  });
  const known = new Map(before.map((each) => [placeOf({ topic: each.topic, index: each.partition }), each.endOffset]));
  const unfenced: string[] = [];
  const stranded = sources.flatMap(({ name: topic, topicId, partitions }) => {
    const { mirror, isFenced } = promoted.get(topic)!.record;
    const isSame = [topicId, ZERO_UUID].includes(mirror?.sourceTopicId ?? '');
    if (isSame && isFenced !== true && linkages.get(topic)?.fences.includes(owner) === false) unfenced.push(topic);
    return partitions.flatMap(({ partitionIndex: partition }) => {
      const place = placeOf({ topic, index: partition });
      const fromOffset = (isSame ? mirror?.promotedAt?.[partition] : 0) ?? 0;
      const endOffset = ends.get(place) ?? known.get(place) ?? 0;
      return endOffset > fromOffset ? { topic, partition, fromOffset, endOffset } : [];
    });
  });
  const failure = await orSourceError(setFences(client, unfenced, { owner, isFenced: true }));
  return { stranded, problems: failure instanceof SourceError ? [failure.message] : [] };
}

export function countStranded(stranded: readonly Stranded[]): number {
  return stranded.reduce((sum, { fromOffset, endOffset }) => sum + endOffset - fromOffset, 0);
}
