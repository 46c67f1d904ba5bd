import { expect, test } from 'vitest';
import { checkPauseKey, type Handling } from './checker.js';

const LOG = ['a', 'b', 'a'].map((key, offset) => ({ partition: 0, offset, key, value: `v${offset}` }));

/** `0+` starts on offset 0 and succeeds, `0-` fails, and `0?` is killed. */
function story(steps: string, group = 'g'): Handling[] {
  return steps.split(' ').flatMap(([offset, mark]) => {
    const events =
      mark === '?' ? (['started'] as const) : (['started', mark === '+' ? 'succeeded' : 'failed'] as const);
    return events.map((event) => ({ ...LOG[Number(offset)]!, group, event }));
  });
}

test.each([
  ['0+ 1+ 2+', []],
  ['0- 1+ 0? 0+ 2+ 0+ 2- 2+', []],
  ['0- 1+ 2+ 0+', ['in g, 0:2 overtook 0:0 of key a']],
  ['0? 2- 0+ 1+ 2+', ['in g, 0:2 overtook 0:0 of key a']],
  ['0+ 1- 2+', ['g lost 0:1']],
  ['0+ 1+ 2?', ['g lost 0:2']],
])('%s gives %j', (steps, problems) => {
  expect(checkPauseKey(['v0', 'v1', 'v2'], LOG, ['g'], story(steps))).toEqual(problems);
});

test('a record that starts while an earlier one of its key is still being handled has overtaken it', () => {
  const [started, succeeded, ...rest] = story('0+ 2+ 1+');
  expect(checkPauseKey([], LOG, ['g'], [started!, rest[0]!, succeeded!, ...rest.slice(1)])).toHaveLength(1);
});

test("one group's work counts for no other, and records must be the log's", () => {
  const whole = story('0+ 1+ 2+');
  expect(checkPauseKey([], LOG, ['g', 'h'], [...whole, ...story('0+ 1+', 'h')])).toEqual(['h lost 0:2']);
  expect(checkPauseKey(['v3'], LOG, ['g'], whole)).toEqual(['v3 was acknowledged, and is not in the log']);
  expect(checkPauseKey([], LOG, ['g'], [...whole, { ...whole[0]!, value: 'mangled' }])).toHaveLength(1);
});
