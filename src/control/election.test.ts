import { expect, test } from 'vitest';
import { initialAssignment, NO_REPLICA } from '../replication/assignment.js';
import { decide } from './election.js';
import { forgetVoters, nextVoterStep, retarget } from './voter-changes.js';

const voter = (nodeId) => ({ nodeId, replicaId: 100 + nodeId });
const open = { epoch: 5, leader: null, nodeIds: [1, 2, 3], voters: [1, 2, 3].map(voter), nextVoters: null };
const ballot = (nodeId, epoch, offset, rest = {}) => ({
  ...voter(nodeId),
  processId: 200 + nodeId,
  position: { epoch, offset },
  isFit: true,
  ...rest,
});
const winnerOf = (assignment, ...ballots) => decide(assignment, ballots)?.leader?.nodeId;
const copy = (nodeId, rest = {}) => ({
  ...voter(nodeId),
  matchedOffset: 9,
  deletedOffset: 0,
  confirmedRound: 0,
  connected: true,
  hasRoom: true,
  caughtUp: true,
  ...rest,
});

test('a later epoch beats a longer log, and a longer log beats preference', () => {
  expect(winnerOf(open, ballot(1, 3, 90), ballot(2, 4, 10))).toBe(2);
  expect(winnerOf(open, ballot(1, 4, 10), ballot(3, 4, 11))).toBe(3);
  expect(winnerOf(open, ballot(3, 4, 10), ballot(2, 4, 10))).toBe(2);
});

test('one voter is no majority, and a node that lost its disk is no voter', () => {
  expect(winnerOf(open, ballot(1, 4, 10))).toBeUndefined();
  expect(winnerOf(open, ballot(1, 4, 10), ballot(2, -1, 0, { replicaId: 999 }))).toBeUndefined();
});

test('an unfit node leads only when it has what no majority without it has', () => {
  const unfit = ballot(1, 4, 11, { isFit: false });
  expect(winnerOf(open, unfit, ballot(2, 4, 10), ballot(3, 4, 10))).toBe(2);
  expect(winnerOf(open, unfit, ballot(2, 4, 10))).toBe(1);
});

test('while voters change, a majority of each set is needed', () => {
  const joint = { ...open, nextVoters: [3, 4, 5].map(voter) };
  expect(winnerOf(joint, ballot(1, 4, 1), ballot(2, 4, 1), ballot(4, 4, 1))).toBeUndefined();
  expect(winnerOf(joint, ballot(1, 4, 1), ballot(3, 4, 1), ballot(4, 4, 1))).toBe(1);
});

test('a replica that misses the first election counts as a lost disk', () => {
  const decided = decide(initialAssignment([1, 2, 3]), [ballot(2, -1, 0), ballot(3, -1, 0)]);
  expect(decided?.voters).toEqual([{ nodeId: 1, replicaId: NO_REPLICA }, voter(2), voter(3)]);
});

test('an unclean election hears every copy and takes the highest, fit or not', () => {
  const ballots = [ballot(1, -1, 0, { replicaId: 7 }), ballot(2, -1, 0, { replicaId: 8 })];
  expect(winnerOf(forgetVoters(open), ...ballots)).toBeUndefined();
  expect(winnerOf(forgetVoters(open), ...ballots, ballot(3, 4, 10, { isFit: false }))).toBe(3);
  expect(decide(forgetVoters(open), [...ballots, ballot(3, 4, 10)])).toMatchObject({ uncleanEpoch: open.epoch + 1 });
});

test('a move waits for its learner, runs an epoch with both sets, and then replaces a leader that has left', () => {
  const leader = { nodeId: 1, processId: 201 };
  const moving = retarget({ ...open, leader }, [4, 2, 3]);
  expect(nextVoterStep(moving, [copy(1), copy(2), copy(3), copy(4, { caughtUp: false })])).toBeUndefined();
  const joint = nextVoterStep(
    moving,
    [1, 2, 3, 4].map((nodeId) => copy(nodeId)),
  );
  expect(joint).toEqual({ ...moving, epoch: 6, leader: null, nextVoters: [4, 2, 3].map(voter) });
  expect(nextVoterStep({ ...joint, leader }, [])).toEqual({
    ...moving,
    epoch: 7,
    leader: null,
    voters: [4, 2, 3].map(voter),
  });
  expect(retarget({ ...joint, leader }, [1, 2, 3])).toEqual({ ...open, epoch: 7 });
});
