import type { Figure } from '../timings/timing.js';
import { repeatFor } from '../timings/window.js';
import { untilCompiled } from '../warm-up.js';
import type { Feature } from './feature.js';
import { createTransactedTopic, type Protocol, type Transact } from './transacted-topic.js';

const PROTOCOLS: readonly Protocol[] = ['version 2', 'original'];
const PRODUCER_COUNT = 50;
/** Of each protocol. Few enough to leave the compilers some of a small machine. */
const GENTLE_PRODUCER_COUNT = 4;

export const transactions: Feature = async (system, { warmMs, warmMsMax, measureMs }, connect) => {
  const topics = await Promise.all(
    PROTOCOLS.map((protocol, at) =>
      createTransactedTopic(system, connect, {
        name: `features-commits-${at}`,
        protocol,
        producerCount: PRODUCER_COUNT,
      }),
    ),
  );
  const commitFor = (producers: readonly Transact[], durationMs: number) =>
    repeatFor(system, producers, durationMs, (transact) => transact(1, true));
  const everyone = topics.flatMap(({ producers }) => producers);
  const few = topics.flatMap(({ producers }) => producers.slice(0, GENTLE_PRODUCER_COUNT));
  await commitFor(everyone, warmMs);
  await untilCompiled(system, warmMsMax, () => commitFor(few, warmMs));
  await commitFor(everyone, warmMs);
  return {
    async measure() {
      const figures: Figure[] = [];
      for (const [at, { producers }] of topics.entries()) {
        const alone = await commitFor(producers.slice(0, 1), measureMs);
        const many = await commitFor(producers, measureMs);
        const name = `transactions, ${PROTOCOLS[at]}`;
        figures.push(
          { name: `${name}, 1 producer`, unit: 'per second', value: alone.perSecond },
          { name: `${name}, ${PRODUCER_COUNT} producers`, unit: 'per second', value: many.perSecond },
          { name: `${name}, broker CPU for each`, unit: 'µs', value: many.cpuUs },
          { name: `${name}, JVM compilers within that`, unit: 'µs', value: many.compilerUs },
        );
      }
      return figures;
    },
    async finish() {
      for (const topic of topics) {
        await topic.readBack();
        await topic.remove();
      }
    },
  };
};
