import { expect, test } from 'vitest';
import { type ContainerSettings, QuorateContainer } from './index.js';

test.each([
  [{ 'num.partition': 3 }, 'did you mean num.partitions?'],
  [{ 'num.partitions': 'many' }, 'num.partitions cannot be "many"'],
  [{ cores: 2 }, 'cores cannot be set'],
  [{ listeners: ':9093' }, 'listeners cannot be set'],
])('%j is refused before any container starts', (settings, message) => {
  expect(() => new QuorateContainer('quorate').withSettings(settings as ContainerSettings)).toThrow(message);
});
