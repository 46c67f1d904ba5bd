import { expect, test } from 'vitest';
import { Admission } from './admission.js';

test('the lanes take turns, and a large batch is not overtaken', () => {
  let roomBytes = 0;
  const admitted = [];
  const admission = new Admission((sizeBytes) => sizeBytes <= roomBytes);
  const wait = (name, sizeBytes, lane) =>
    admission.wait(sizeBytes, lane, () => {
      admitted.push([name, admission.hasRoom(sizeBytes)]);
      roomBytes -= sizeBytes;
    });
  for (const name of ['p1', 'p2']) wait(name, 10, 'producers');
  for (const name of ['c1', 'c2']) wait(name, 1, 'cluster');

  roomBytes = 5;
  admission.admit();
  expect(admitted).toEqual([['c1', true]]);
  expect(admission.hasRoom(1)).toBe(false);

  roomBytes = 22;
  admission.admit();
  expect(admitted.map(([name]) => name)).toEqual(['c1', 'p1', 'c2', 'p2']);
  expect(admission.hasRoom(1)).toBe(true);
});

test("a tenant's batch waits for one of each other tenant's, however many they have", () => {
  const admitted = [];
  const admission = new Admission(() => true);
  for (const name of ['a1', 'a2', 'a3', 'b1', 'b2']) admission.wait(1, 'producers', () => admitted.push(name), name[0]);
  admission.admit();
  expect(admitted).toEqual(['a1', 'b1', 'a2', 'b2', 'a3']);
});
