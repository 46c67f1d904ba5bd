import fc from 'fast-check';
import { expect, test } from 'vitest';
import { systemClock } from '../../platform/clock.js';
import { type Assignment, holdersOf } from '../../replication/assignment.js';
import { decide } from '../election.js';
import { ClusterView } from '../view.js';
import { readReport, reportingNodeIds, reportWrites } from './reports.js';
import { expectedNodeIds, FOUND_TENANT, planRestore } from './restore-plan.js';
import { restorePartition } from './restored-partition.js';
import { type Copy, encodeSnapshot, type NodeReport, type Snapshot, withoutSecrets } from './snapshot.js';

function snapshot(revision: number, records: Record<string, object>): Snapshot {
  return {
    clusterId: 'c',
    revision,
    entries: Object.entries(records).map(([key, value]) => [key, JSON.stringify(value)]),
  };
}

function topic(name: string, firstLogId: number, more: object = {}, tenant = 'default') {
  return {
    [`topics/${tenant}/${name}`]: {
      topicId: `id-${name}`,
      tenant,
      name,
      config: {},
      firstLogId,
      placement: [[0]],
      ...more,
    },
  };
}

function copy(name: string, partition: number, logId: number, offset = 5, epoch = 3): Copy {
  return { logId, topicId: `id-${name}`, partition, replicaId: 1, promisedEpoch: epoch, end: { epoch, offset } };
}

function restored(backup: Snapshot, copies: Copy[], outline?: Snapshot) {
  const plan = planRestore(backup, [{ nodeId: 0, revision: 90, copies, outline }], () => 'new');
  const view = new ClusterView(systemClock);
  view.reset(
    plan.entries.map(([key, value]) => ({ key, value, revision: 1 })),
    1,
  );
  const logIdsOf = (name: string, tenant = 'default') => view.topic(tenant, name)?.partitions.map(({ logId }) => logId);
  return { ...plan, view, logIdsOf };
}

test("the nodes' outline wins over an older backup, and loses to a newer one", () => {
  const older = { ...topic('kept', 0, { config: { 'retention.ms': '1' } }), ...topic('gone', 1), 'nodes/0': {} };
  const newer = {
    ...topic('kept', 0, { config: { 'retention.ms': '-1' } }),
    ...topic('new', 2),
    'nodes/0': {},
    'nodes/7': {},
  };
  const copies = [copy('kept', 0, 0), copy('new', 0, 2)];
  const { view, findings } = restored(snapshot(10, older), copies, snapshot(20, newer));
  expect(view.topic('default', 'kept')?.record.config).toEqual({ 'retention.ms': '-1' });
  expect(findings).toMatchObject({
    topicsCreatedSince: ['default/new'],
    topicsDeletedSince: ['default/gone'],
    topicsWithoutName: [],
  });
  expect(view.tombstones.size).toBe(0);
  expect(restored(snapshot(20, newer), copies, snapshot(10, older)).logIdsOf('new')).toEqual([2]);
  expect(
    expectedNodeIds(snapshot(10, older), [{ nodeId: 0, revision: 0, copies, outline: snapshot(20, newer) }]),
  ).toEqual([0, 7]);
});

test('partitions and topics that only the disks know of keep their logs, and no id is used again', () => {
  const backup = snapshot(10, {
    ...topic('grown', 0),
    'tombstones/id-deleted': { topicId: 'id-deleted', nodeIds: [0] },
    'counters/log-id': { next: 1 },
    'counters/producer-id': { next: 1e8 },
  });
  const copies = [
    copy('grown', 0, 0),
    copy('grown', 1, 4),
    copy('grown', 2, 5),
    copy('x', 1, 8),
    copy('deleted', 0, 9),
  ];
  const { view, logIdsOf, findings, revisionBase } = restored(backup, copies);
  expect(logIdsOf('grown')).toEqual([0, 4, 5]);
  const [invented, found] = logIdsOf('topic-id-x', FOUND_TENANT)!;
  expect([invented! > 9, found, view.counter('log-id').value > invented!]).toEqual([true, 8, true]);
  expect(view.topic(FOUND_TENANT, 'topic-id-x')?.record.config).toMatchObject({ 'retention.ms': '-1' });
  expect(findings.topicsWithoutName).toEqual([`${FOUND_TENANT}/topic-id-x`]);
  expect(view.counter('producer-id').value).toBeGreaterThan(1000 * 1e8);
  expect(revisionBase).toBeGreaterThan(90);
});

test("a deleted tenant's users get into no later tenant of its name, and its deletion does not carry over", () => {
  const backup = snapshot(10, {
    'tenants/same/tenant': { id: '1' },
    'tenants/same/users/ann': {},
    'tenants/reborn/tenant': { id: '2', isDeleting: true },
    'tenants/reborn/users/bob': {},
    'logins/bob': { tenant: 'reborn' },
  });
  const outline = snapshot(20, { 'tenants/same/tenant': { id: '1' }, 'tenants/reborn/tenant': { id: '3' } });
  const {
    view: { tenants },
    findings,
  } = restored(backup, [], outline);
  expect(['same', 'reborn'].map((name) => tenants.get(name)?.users.size)).toEqual([1, 0]);
  expect([tenants.deleting.size, tenants.logins.size, findings.tenantsWithoutUsers]).toEqual([0, 0, ['reborn']]);
});

test('wherever a partition has moved, whoever is elected has all that was committed, in a new epoch', () => {
  const nodeIds = [0, 1, 2, 3, 4, 5];
  const three = fc.shuffledSubarray(nodeIds, { minLength: 3, maxLength: 3 });
  const some = fc.subarray(nodeIds);
  const COMMITTED = 100;
  fc.assert(
    fc.property(
      three,
      three,
      fc.boolean(),
      some,
      some,
      some,
      (old, now, hasOutline, absentIds, staleIds, votingIds) => {
        // Without an outline, nothing can tell that a node which the backup does not name is missing.
        fc.pre(hasOutline || absentIds.length === 0);
        const held = (nodeId: number, offset: number, epoch: number) => ({
          ...copy('t', 0, 0, offset, epoch),
          nodeId,
          replicaId: nodeId + 1,
        });
        const all = [
          ...now.map((nodeId, at) => held(nodeId, at === 0 ? 50 : COMMITTED, 2000)),
          ...staleIds.filter((nodeId) => !now.includes(nodeId)).map((nodeId) => held(nodeId, 200, 4)),
        ];
        const voters = old.map((nodeId) => ({ nodeId, replicaId: nodeId + 1 }));
        const backedUp: Assignment = { epoch: 4, leader: null, nodeIds: old, voters, nextVoters: null };
        const reportedIds = new Set(nodeIds.filter((nodeId) => !absentIds.includes(nodeId)));
        const copies = all.filter(({ nodeId }) => reportedIds.has(nodeId));
        const { assignment } = restorePartition(
          { wanted: { nodeIds: hasOutline ? now : old }, backedUp },
          copies,
          reportedIds,
        );

        for (const { promisedEpoch } of copies) expect(assignment.epoch).toBeGreaterThan(promisedEpoch);
        expect(holdersOf(assignment)).toEqual(expect.arrayContaining(now));
        const winnerOf = (ids: readonly number[]) => {
          const answering = all.filter(({ nodeId }) => ids.includes(nodeId) && assignment.nodeIds.includes(nodeId));
          const leader = decide(
            assignment,
            answering.map((each) => ({ ...each, processId: 1, position: each.end, isFit: true })),
          )?.leader;
          return all.find(({ nodeId }) => nodeId === leader?.nodeId)?.end.offset;
        };
        expect([COMMITTED, undefined]).toContain(winnerOf(votingIds));
        if (now.filter((nodeId) => reportedIds.has(nodeId)).length >= 2)
          expect(winnerOf([...reportedIds])).toBe(COMMITTED);
      },
    ),
    { seed: 1, numRuns: 2000 },
  );
});

test('a report of many chunks counts only once it is whole', () => {
  const copies = Array.from({ length: 60_000 }, (_, at) => ({
    ...copy('t', at, at),
    replicaId: (at * 2_654_435_761_123) % 2 ** 47,
  }));
  const report: NodeReport = { nodeId: 4, revision: 1, copies, outline: snapshot(1, {}) };
  const writes = new Map(
    reportWrites(report, 9).map((write) => ('put' in write ? [write.put, write.value] : ['', ''])),
  );
  expect(writes.size).toBeGreaterThan(2);
  expect([reportingNodeIds([...writes.keys()].slice(0, -1)), reportingNodeIds(writes.keys())]).toEqual([[], [4]]);
  expect(JSON.stringify(readReport(4, (key) => writes.get(key)!)) === JSON.stringify(report)).toBe(true);
});

test('a backup of many turns holds the view as it was when it began', async () => {
  const view = new ClusterView(systemClock);
  const partitions = Array.from(
    { length: 5000 },
    (_, at) => [`partitions/id-big/${at}`, { epoch: 1, nodeIds: [0] }] as const,
  );
  const big = topic('big', 0, { placement: partitions.map(() => [0]) });
  const stored = snapshot(7, { ...big, cluster: { clusterId: 'c' }, ...Object.fromEntries(partitions) });
  view.reset(
    stored.entries.map(([key, value]) => ({ key, value, revision: 7 })),
    7,
  );
  const encoding = encodeSnapshot(view, systemClock, {});
  view.change([{ key: 'partitions/id-big/4999', value: '{"epoch":2}', revision: 8 }]);
  expect(JSON.parse(Buffer.concat(await encoding).toString())).toEqual(stored);
});

test('a stable topic that only the disks know to have grown gets its cutovers recorded again', () => {
  const backup = snapshot(10, topic('keys', 0, { config: { 'key.routing': 'stable' }, placement: [[0], [0]] }));
  const copies = [0, 1, 2, 3].map((index) => copy('keys', index, index));
  const { view } = restored(backup, copies);
  expect(view.topic('default', 'keys')?.record.growths).toMatchObject([{ firstIndex: 2, cutovers: [null, null] }]);
});

test('mirrors are as they last were, with the logins that the backup has', () => {
  const open = { bootstrap: [{ host: 'a', port: 1 }], tls: { ca: 'ca' } };
  const source = { ...open, tls: { ca: 'ca', key: 'secret' }, sasl: { password: 'secret' } };
  const mirror = (name: string, more = {}) => ({ [`tenants/default/mirrors/${name}`]: { id: name, source, ...more } });
  const now = snapshot(20, { ...mirror('kept', { isHalted: true }), ...mirror('new') });
  const outline = { ...now, entries: now.entries.map(withoutSecrets) };
  expect(JSON.stringify(outline)).not.toContain('secret');
  const { entries, findings } = restored(snapshot(10, { ...mirror('kept'), ...mirror('deleted') }), [], outline);
  expect(entries.filter(([key]) => key.includes('/mirrors/')).map(([, text]) => JSON.parse(text) as object)).toEqual([
    { id: 'kept', source, isHalted: true },
    { id: 'new', source: open },
  ]);
  expect(findings.mirrorsWithoutLogin).toEqual(['default/new']);
});

test("a lost host's further cores are not waited for", () => {
  const backup = snapshot(10, { 'nodes/0': {}, 'nodes/1': {}, 'nodes/8': { hostId: 0 }, 'nodes/9': { hostId: 1 } });
  expect([expectedNodeIds(backup, [], [1]), expectedNodeIds(backup, [], [9])]).toEqual([
    [0, 8],
    [0, 1, 8],
  ]);
});
