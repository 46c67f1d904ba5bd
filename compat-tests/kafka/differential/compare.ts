import { type Normal, Normaliser } from './normalise.js';
import type { Session, Step } from './session.js';

export interface Difference {
  version: number;
  /** `API | step | path | Kafka's value -> Quorate's value`. Intended differences are patterns for this. */
  text: string;
}

function transcriptOf(session: Session): (Step & { reply: Normal })[] {
  const normaliser = new Normaliser(session);
  return session.steps
    .map((step) => {
      normaliser.noteRequest(step.request);
      return { ...step, reply: normaliser.normalise(step.reply) };
    })
    .filter(({ isCompared }) => isCompared);
}

function show(value: Normal | undefined): string {
  if (typeof value !== 'object') return value ?? 'absent';
  const keys = Object.keys(value);
  if (keys.every((key) => key.startsWith('['))) return keys.join('') || '[]';
  return typeof value.errorCode === 'string' ? `{${value.errorCode}}` : '{}';
}

function* differencesIn(kafka: Normal | undefined, quorate: Normal | undefined, path: string): Generator<string> {
  if (typeof kafka === 'object' && typeof quorate === 'object') {
    // The other fields follow from the outcome, so a difference in that is reported alone.
    const keys = kafka.errorCode === quorate.errorCode ? Object.keys({ ...kafka, ...quorate }) : ['errorCode'];
    for (const key of keys)
      yield* differencesIn(
        kafka[key],
        quorate[key],
        key.startsWith('[') || path === '' ? path + key : `${path}.${key}`,
      );
  } else if (kafka !== quorate) yield `${path || 'reply'} | ${show(kafka)} -> ${show(quorate)}`;
}

export function compare(kafka: Session, quorate: Session): Difference[] {
  const [expected, found] = [transcriptOf(kafka), transcriptOf(quorate)];
  const outline = (steps: readonly Step[]) => steps.map(({ label }) => label).join(', ');
  if (outline(expected) !== outline(found))
    throw new Error(`the story took two courses:\n${outline(expected)}\n${outline(found)}`);
  return expected.flatMap(({ api, version, label, reply }, index) =>
    Array.from(differencesIn(reply, found[index]?.reply, ''), (text) => ({
      version,
      text: `${api.name} | ${label} | ${text}`,
    })),
  );
}
