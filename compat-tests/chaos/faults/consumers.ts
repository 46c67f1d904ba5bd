import assert from 'node:assert/strict';
import { waitFor } from '../../../scripts/cluster/index.js';
import { decodeResponseFrame } from '../../../scripts/cluster/wire-client.js';
import { errorName } from '../../../wire/errors.js';
import { OffsetCommit } from '../../../wire/generated/offset-commit.js';
import { first } from '../../support/values.js';
import type { Death, Group } from '../clients/consumers.js';
import { call } from '../rig/call.js';
import type { TappedRequest } from '../rig/tap.js';
import { decodeRequest, FENCED_COMMIT } from '../rig/wire-record.js';
import type { Fault, Stage } from '../stage.js';

function killing(death: Death): Fault['run'] {
  return async ({ groups, history }) => {
    const kill = async (group: Group) => {
      const timesWorkedOn = history.watchWork(group.library);
      const place = await group.killMember(death);
      const timesBefore = timesWorkedOn(place);
      assert(death === 'before-effect' || timesBefore > 0, 'the member died before its side effect');
      await waitFor(`another ${group.library} member to work on the record`, () => {
        // A kafkajs member exits if its connection breaks while it starts.
        group.replenish();
        return timesWorkedOn(place) > timesBefore;
      });
      return `${timesWorkedOn(place)} in ${group.library}`;
    };
    return `members died with a record in hand; its side effects: ${(await Promise.all(groups.map(kill))).join(', ')}`;
  };
}

/** Resolves to the group's next commit, which waits in the tap for `released`. */
async function catchCommit({ tap }: Stage, { library }: Group, released?: Promise<void>): Promise<TappedRequest> {
  let caught: TappedRequest | undefined;
  tap.delay = (request) => {
    if (request.apiKey !== OffsetCommit.key || request.clientId !== library) return undefined;
    caught = request;
    tap.delay = undefined;
    return released;
  };
  return waitFor(`a commit of ${library}`, () => caught);
}

/** The commit holds up the member's heartbeats too, so the group moves on without it. */
async function delayCommit(stage: Stage): Promise<string> {
  const group = stage.dice.pick(stage.groups);
  let release = () => {};
  const caught = await catchCommit(stage, group, new Promise((resolve) => (release = resolve)));
  const { generationIdOrMemberEpoch: staleId } = decodeRequest(OffsetCommit, caught);
  const fromIndex = stage.wire.commits.length;
  await untilNewerGeneration(stage, group, staleId);

  const releasedMs = performance.now();
  release();
  const late = await waitFor('the answer to the delayed commit', () =>
    stage.wire.commits.slice(fromIndex).find(({ groupId, generationId, startMs, endMs }) => {
      return groupId === group.library && generationId === staleId && startMs >= releasedMs && endMs < Infinity;
    }),
  );
  assert.equal(late.outcome, 'refused');
  return `a ${group.library} commit of generation ${staleId} arrived after its member was dropped, and was refused`;
}

/** The member stays in the group, and a copy of its commit keeps arriving all through a rebalance. */
async function repeatCommit(stage: Stage): Promise<string> {
  const group = stage.dice.pick(stage.groups);
  const caught = await catchCommit(stage, group);
  const { generationIdOrMemberEpoch: staleId } = decodeRequest(OffsetCommit, caught);
  const repeat = async () => {
    const { nodeId } = await stage.probe.coordinator(group.library);
    const reply = await call(stage.frontOf(stage.nodes[nodeId]!), (client) => client.sendFrame(caught.frame));
    return first(first(decodeResponseFrame(OffsetCommit, caught.apiVersion, reply).topics).partitions).errorCode;
  };
  const newcomer = group.addMember();
  await waitFor('the commit to be refused', async () => FENCED_COMMIT.includes(await repeat()));
  await untilNewerGeneration(stage, group, staleId);
  const errorCode = await repeat();
  assert(FENCED_COMMIT.includes(errorCode), `a stale commit was answered ${errorName(errorCode)}`);
  await newcomer.finish();
  return `a ${group.library} commit of generation ${staleId} was repeated through a rebalance: ${errorName(errorCode)}`;
}

async function untilNewerGeneration({ wire }: Stage, { library }: Group, staleId: number): Promise<void> {
  const fromIndex = wire.commits.length;
  await waitFor(`a newer generation of ${library} to commit`, () =>
    wire.commits
      .slice(fromIndex)
      .some(
        ({ groupId, generationId, outcome }) =>
          groupId === library && generationId > staleId && outcome === 'acknowledged',
      ),
  );
}

async function killCopier({ copiers }: Stage): Promise<string> {
  await copiers.killOne();
  return 'a copier died with records and offsets in an open transaction';
}

export const CONSUMER_FAULTS: readonly Fault[] = [
  { name: 'consumer-killed-before-effect', run: killing('before-effect') },
  { name: 'consumer-killed-after-effect', run: killing('after-effect') },
  { name: 'copier-killed-before-commit', run: killCopier },
  { name: 'commit-delayed', run: delayCommit },
  { name: 'commit-repeated', run: repeatCommit },
];
