// A real Prometheus scrapes three nodes, with the shipped rules.
import { spawnSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { Authority } from '../../scripts/cluster/certificates.js';
import { makeScratchDir, removeDir, waitFor } from '../../scripts/cluster/index.js';
import { type Prometheus, startPrometheus } from '../../scripts/cluster/prometheus.js';
import { ensurePrometheus } from '../../scripts/tools/index.js';
import { metricDefinitions } from '../../src/telemetry/testing/definitions.js';
import { ErrorCode } from '../../wire/errors.js';
import { total } from '../chaos/rig/inspect.js';
import { keyedBatch } from '../support/compaction.js';
import { QUICK_GROUPS, STURDY_LEADERS, useDeployment } from '../support/deployment.js';
import { call } from '../support/http.js';
import { Member } from '../support/member.js';
import { mirrorOf, putMirror } from '../support/mirror-records.js';
import { scrape } from '../support/metrics.js';
import { setQuotas } from '../support/quotas.js';
import { produce, type TopicPartition } from '../support/requests.js';
import { batchOf, range } from '../support/values.js';
import { createWriteGate } from '../support/write-gate/gate.js';
import { CASES, DASHBOARD, RULES, RULES_TEXT } from './shipped.js';

const PATIENCE_MS = 120_000;
/** It would end its label and its line, if it were not escaped. */
const GROUP = 'odd "} 1\nquorate_forged{a="\\ \u0000\r 🙂';
/** These series need an object store or a server error, so they are checked against their definitions. */
const UNSEEN_HERE = /^quorate_(object|tier)_|status=~"5\.\."/;

const keysDir = await makeScratchDir('keys');
const { keystore } = await new Authority().writeStores(keysDir, 'node');
const gates = await Promise.all(range(3).map(createWriteGate));
const deployment = useDeployment(3, {
  settings: {
    ...QUICK_GROUPS,
    ...STURDY_LEADERS,
    'canary.enable': true,
    'canary.interval.ms': 500,
    'offsets.topic.num.partitions': 3,
    'ssl.keystore.location': keystore,
  },
  moreListeners: ['ssl'],
  perNode: (nodeId) => gates[nodeId]!.nodeOptions,
});
let prometheus: Prometheus;
let orders: TopicPartition;

beforeAll(async () => {
  const shortened = RULES_TEXT.replaceAll(/\[\d+[mh]\]/g, '[6s]').replaceAll(/for: \d+m/g, 'for: 1s');
  prometheus = await startPrometheus(deployment.nodes, shortened);
  orders = await deployment.probe.createTopic('orders');
});
afterEach(() => holdDisks([]));
afterAll(async () => {
  await prometheus?.stop();
  await removeDir(keysDir);
});

async function holdDisks(nodeIds: readonly number[]): Promise<void> {
  for (const [nodeId, gate] of gates.entries()) await gate.order({ hold: nodeIds.includes(nodeId) ? ['journal'] : [] });
}

async function roles() {
  const { nodeId, client } = await deployment.probe.leader(orders);
  return { client, leaderId: nodeId, followerIds: range(3).filter((id) => id !== nodeId) };
}

/** The series of retries exist only once a record has failed. */
async function makeDeadLetter(): Promise<void> {
  const node = deployment.node(0);
  await waitFor('a dead letter', async () => {
    const joining = { memberId: 'one', topics: [orders.topic], waitMs: 1000 };
    await call(node, 'POST groups/billing/messages:fetch', joining);
    const failure = { memberId: 'one', topic: orders.topic, partition: orders.partition, offset: 0, retriable: false };
    return (await call<{ status: unknown }>(node, 'POST groups/billing/messages:fail', failure)).body.status === 'dead';
  });
}

/** Waits for the first answer that holds a number, while one key keeps a partition busy. */
function answerTo(expression: string) {
  const ask = async () => {
    const found = (await prometheus.query(expression)).filter(({ value }) => !Number.isNaN(value));
    if (found.length > 0) return found;
    await deployment.probe.append(orders, keyedBatch(range(20).map((index) => `hot=${index}`)));
    return false;
  };
  return waitFor(`an answer to ${expression}`, ask, PATIENCE_MS, 200);
}

test.each(['disk', 'quorum'] as const)('a wait for the %s is counted in that stage', async (stage) => {
  const heldSeconds = 0.3;
  // The other stages take time too, and on a busy machine may take more.
  const spent = await waitFor(`a request that spends most of its time in the ${stage}`, async () => {
    const { client, leaderId, followerIds } = await roles();
    const node = deployment.node(leaderId);
    const before = await scrape(node);
    await holdDisks(stage === 'disk' ? [leaderId, followerIds[0]!] : followerIds);
    const release = sleep(1000 * heldSeconds).then(() => holdDisks([]));
    await Promise.all([produce(client, orders, batchOf(['x'])), release]);
    const after = await scrape(node);
    const [queue, disk, quorum, whole] = ['queue_', 'disk_', 'quorum_', ''].map((name) => {
      const series = `quorate_produce_${name}duration_seconds_sum`;
      return total(after, series) - total(before, series);
    }) as [number, number, number, number];
    const stages = { queue, disk, quorum, whole };
    // A canary's request may end between the readings of two histograms.
    const addsUp = Math.abs(queue + disk + quorum - whole) < 0.05 * whole;
    return addsUp && stages[stage] > 0.8 * Math.max(whole, heldSeconds) && stages;
  });
  expect(spent.queue).toBeGreaterThan(0);
});

test('every query of the dashboard, and every series of an alert, gives something', async () => {
  const { probe } = deployment;
  await setQuotas(deployment.node(0), { partitions: 100 });
  await putMirror(deployment.etcd!, 'idle', mirrorOf(deployment.addresses, 'no-such-topic'));
  await probe.append(orders, batchOf(['a', 'b']));
  const member = await (await Member.connect(probe, GROUP)).settleAlone();
  expect(await member.commit(orders, 1)).toBe(ErrorCode.None);
  expect((await probe.produce(orders, Buffer.alloc(100))).errorCode).not.toBe(ErrorCode.None);
  await waitFor('an unknown outcome', async () => {
    const { client, leaderId, followerIds } = await roles();
    await holdDisks(followerIds);
    await produce(client, orders, batchOf(['x']), { timeoutMs: 100 }).finally(() => holdDisks([]));
    return total(await scrape(deployment.node(leaderId)), 'quorate_unknown_outcomes_total') > 0;
  });

  await makeDeadLetter();

  const variables = DASHBOARD.templating.list.filter(({ type }) => type === 'query');
  const filledIn = (text: string) =>
    text
      .replaceAll('$__rate_interval', '5m')
      .replaceAll(/\$(\w+)/g, (_, name) => variables.find((each) => each.name === name)!.allValue!);
  const targets = DASHBOARD.panels.flatMap((panel) => panel.targets ?? []);
  expect(targets.length).toBeGreaterThan(0);
  for (const { expr, legendFormat = '' } of targets) {
    const [found] = await answerTo(filledIn(expr));
    for (const [, label] of legendFormat.matchAll(/{{(\w+)}}/g)) expect(found!.labels, expr).toHaveProperty(label!);
  }
  for (const { query } of variables) {
    const [, selector, label] = /^label_values\((.*), (\w+)\)$/.exec(filledIn(query))!;
    expect((await answerTo(selector!))[0]!.labels, query).toHaveProperty(label!);
  }

  const definitions = await metricDefinitions();
  const labelNames = new Map<string, string[]>();
  for (const { expr } of RULES) {
    for (const [selector, name] of expr.matchAll(/\b(up|(?:quorate|process|nodejs)_\w+)\b(?:{[^}]*})?/g)) {
      if (UNSEEN_HERE.test(selector)) {
        const definition = definitions.find((each) => each.name === name);
        expect(definition, selector).toBeDefined();
        labelNames.set(name!, [...definition!.labelNames, 'instance', 'job'].sort());
        continue;
      }
      const { __name__, ...labels } = (await answerTo(selector))[0]!.labels;
      labelNames.set(name!, Object.keys(labels).sort());
    }
  }
  // So the cases that promtool runs are about series as they really are.
  for (const { series } of CASES.flatMap((each) => each.input_series)) {
    const names = Array.from(series.matchAll(/(\w+)="/g), ([, label]) => label!);
    expect(names.sort(), series).toEqual(labelNames.get(series.split('{')[0]!));
  }
  const groups = await answerTo('quorate_group_members{tenant="default",group!="billing"}');
  expect(groups.map(({ labels }) => labels['group'])).toEqual([GROUP]);
});

test('promtool finds no fault with what the nodes export, and the reference has all of it', async () => {
  const definitions = new Map((await metricDefinitions()).map((definition) => [definition.name, definition]));
  for (const { httpUrl } of deployment.nodes) {
    const text = await (await fetch(`${httpUrl}/metrics`)).text();
    const check = spawnSync(await ensurePrometheus('promtool'), ['check', 'metrics'], {
      input: text,
      encoding: 'utf8',
    });
    expect([check.status, check.stderr]).toEqual([0, '']);
    for (const [, name, type] of text.matchAll(/^# TYPE (quorate_\w+) (\w+)$/gm))
      expect(definitions.get(name!)?.type, name).toBe(type);
    for (const [, name, labels = ''] of text.matchAll(/^(quorate_\w+)(?:{(.*)})? \S+$/gm)) {
      const names = Array.from(labels.matchAll(/(\w+)="(?:[^"\\]|\\.)*"/g), ([, label]) => label);
      if (definitions.has(name!)) expect(names, name).toEqual(definitions.get(name!)!.labelNames);
    }
  }
});

test("two stalled disks raise the canary's alert while every node is up, and it ends when they recover", async () => {
  const firing = () => prometheus.query('ALERTS{alertname="QuorateCanaryFailing",alertstate="firing"}');
  const until = <T>(what: string, probe: () => Promise<T | false>) => waitFor(what, probe, PATIENCE_MS, 200);
  await until('every canary to be well', async () => {
    const well = await prometheus.query('quorate_canary_probes_total{outcome="ok"} > 0');
    return well.length === 3 && (await firing()).length === 0;
  });

  await holdDisks([1, 2]);
  const alert = await until('the alert', async () => (await firing())[0] ?? false);
  expect(alert.labels).toMatchObject({ severity: 'critical', broker: expect.stringMatching(/^[012]$/) });
  await until('every node to be up', async () => (await prometheus.query('up == 1')).length === 3);

  await holdDisks([]);
  await until('the alert to end', async () => (await firing()).length === 0);
  type Groups = { groups: { rules: { name: string; health: string }[] }[] };
  const rules = (await prometheus.call<Groups>('rules')).groups.flatMap((group) => group.rules);
  expect(rules.map(({ name, health }) => `${name} ${health}`).sort()).toEqual(
    RULES.map(({ alert }) => `${alert} ok`).sort(),
  );
});
