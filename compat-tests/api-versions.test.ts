// Driven by the broker's own ApiVersions reply, so nothing can be advertised without being exercised here.
import { expect, test } from 'vitest';
import { ConnectionClosedError, decodeResponseFrame, encodeRequestFrame } from '../scripts/cluster/wire-client.js';
import { ErrorCode } from '../wire/errors.js';
import { ApiVersions } from '../wire/generated/api-versions.js';
import { Produce } from '../wire/generated/produce.js';
import { QUICK_GROUPS, useDeployment } from './support/deployment.js';
import { EXERCISES, prepareFixture } from './support/exercises.js';
import { produceRequest } from './support/requests.js';
import { batchOf } from './support/values.js';

/** Older versions of Produce are listed only because librdkafka will not compress without them. */
const PRODUCE_VERSION_MIN = 3;

const deployment = useDeployment(1, { settings: QUICK_GROUPS });

async function advertised() {
  return (await (await deployment.probe.connect()).send(ApiVersions, 0, {})).apiKeys;
}

test('exactly the APIs exercised here are advertised, each over its whole range', async () => {
  const expected = EXERCISES.map(({ api }) => ({
    apiKey: api.key,
    minVersion: api.versions.min,
    maxVersion: api.versions.max,
  }));
  const byKey = (a: { apiKey: number }, b: { apiKey: number }) => a.apiKey - b.apiKey;
  expect((await advertised()).sort(byKey)).toEqual(expected.sort(byKey));
});

test.each(EXERCISES)('every advertised version of $api.name works', async ({ api, run }) => {
  const range = (await advertised()).find(({ apiKey }) => apiKey === api.key);
  if (range === undefined) throw new Error(`${api.name} is not advertised`);
  const fixture = await prepareFixture(deployment.probe);

  for (let version = api === Produce ? PRODUCE_VERSION_MIN : range.minVersion; version <= range.maxVersion; version++) {
    await expect(run(version, fixture), `version ${version}`).resolves.toBeUndefined();
  }
});

test.each([0, 1, 2])('Produce %i is refused, and stores nothing', async (version) => {
  const { probe } = deployment;
  const { client, to } = await prepareFixture(probe);

  const outcome = await client
    .send(Produce, version, produceRequest(to, batchOf(['old'])))
    .catch((error: unknown) => error);

  if (!(outcome instanceof ConnectionClosedError)) {
    expect(outcome).toMatchObject({
      responses: [{ partitionResponses: [{ errorCode: ErrorCode.UnsupportedVersion, baseOffset: -1 }] }],
    });
  }
  expect(await probe.readTexts(to)).toEqual(['first']);
});

test('an ApiVersions from the future is answered in version 0, and the client can try again', async () => {
  const client = await deployment.probe.connect();
  const software = { clientSoftwareName: 'test', clientSoftwareVersion: '1' };
  const frame = encodeRequestFrame(ApiVersions, 3, software, 77);
  frame.writeInt16BE(99, 6);

  const reply = decodeResponseFrame(ApiVersions, 0, await client.sendFrame(frame));

  expect(reply.errorCode).toBe(ErrorCode.UnsupportedVersion);
  expect(reply.apiKeys).toContainEqual({
    apiKey: ApiVersions.key,
    minVersion: 0,
    maxVersion: ApiVersions.versions.max,
  });
  expect((await client.send(ApiVersions, ApiVersions.versions.max, software)).errorCode).toBe(ErrorCode.None);
});
