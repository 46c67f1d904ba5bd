import fc from 'fast-check';
import { expect, test } from 'vitest';
import { applyEdits } from './config-edits.js';
import { defaultSettings } from './settings.js';
import { TOPIC_SCHEMA } from './topic-schema.js';

const SETTINGS = defaultSettings();
const LISTS = ['cleanup.policy', 'leader.replication.throttled.replicas', 'follower.replication.throttled.replicas'];

test('edits leave other configs alone, and repeating them after an unknown outcome changes nothing more', () => {
  const name = fc.constantFrom(...LISTS);
  const value = fc.stringMatching(/^[ab, ]{0,6}$/);
  const edit = fc.record({ name, value, operation: fc.constantFrom('set', 'delete', 'append', 'subtract') });
  const edits = fc.uniqueArray(edit, { selector: (each) => each.name });
  const property = fc.property(fc.dictionary(name, value), edits, (before, changes) => {
    const after = applyEdits(before, changes, TOPIC_SCHEMA, SETTINGS);
    expect(applyEdits(after, changes, TOPIC_SCHEMA, SETTINGS)).toEqual(after);
    for (const other of LISTS)
      if (!changes.some((each) => each.name === other)) expect(after[other]).toBe(before[other]);
  });
  fc.assert(property, { seed: 1 });
});

test('a list that was not set starts from its default', () => {
  const edits = [{ name: 'cleanup.policy', operation: 'append', value: 'compact' } as const];
  expect(applyEdits({}, edits, TOPIC_SCHEMA, SETTINGS)).toEqual({ 'cleanup.policy': 'delete,compact' });
});
