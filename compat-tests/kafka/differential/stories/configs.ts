import { AlterConfigs } from '../../../../wire/generated/alter-configs.js';
import { DescribeConfigs } from '../../../../wire/generated/describe-configs.js';
import { IncrementalAlterConfigs } from '../../../../wire/generated/incremental-alter-configs.js';
import { ListConfigResources } from '../../../../wire/generated/list-config-resources.js';
import { type Session, story } from '../session.js';

const [SET, DELETE, APPEND, SUBTRACT] = [0, 1, 2, 3];
const THROTTLED = 'leader.replication.throttled.replicas';

const ofTopic = (resourceName: string) => ({ resourceType: 2, resourceName });
const ofBroker = (resourceName: string) => ({ resourceType: 4, resourceName });
type Resource = ReturnType<typeof ofTopic>;
type Change = [name: string, value: string | null, configOperation?: number];

function changing(resource: Resource, ...changes: Change[]) {
  return { ...resource, configs: changes.map(([name, value, configOperation]) => ({ name, value, configOperation })) };
}

/** The value is what the story means to have brought about, and only names the step. */
function showValue(s: Session, resource: Resource, name: string, value: string, ...others: string[]) {
  const request = { resources: [{ ...resource, configurationKeys: [name, ...others] }], includeSynonyms: true };
  return s.send(`once ${name} is ${value}`, DescribeConfigs, request);
}

/** What the two APIs that change configs have in common. */
async function refuseBadChanges(s: Session, api: typeof AlterConfigs | typeof IncrementalAlterConfigs) {
  const topic = ofTopic((await s.topic('refusing', 1, { 'retention.ms': 5000 })).name);
  const alter = (label: string, ...resources: ReturnType<typeof changing>[]) => s.send(label, api, { resources });
  const rehearse = (label: string, resource: Resource, ...changes: Change[]) =>
    s.send(label, api, { resources: [changing(resource, ...changes)], validateOnly: true });
  const good: Change = ['retention.ms', '6000'];
  await alter('no resources');
  await alter('unknown topic', changing(ofTopic(s.name('missing')), good));
  for (const name of ['', 'a b']) await alter(`topic "${name}"`, changing(ofTopic(name), good));
  // Kafka never answers an AlterConfigs that does this.
  if (api === IncrementalAlterConfigs) await alter('a resource twice', changing(topic, good), changing(topic, good));
  await alter('a config twice', changing(topic, good, good));
  await alter('unknown config', changing(topic, good, ['no.such', '1']));
  for (const value of [null, '', 'soon', '-2'])
    await alter(`retention of ${value}`, changing(topic, ['retention.ms', value]));
  await alter('lags that cross', changing(topic, ['min.compaction.lag.ms', '9'], ['max.compaction.lag.ms', '8']));
  for (const resourceType of [0, 3])
    await alter(`resource type ${resourceType}`, changing({ ...topic, resourceType }, good));
  await rehearse('validate only', topic, good);
  for (const name of ['', '0', '7', 'x']) await rehearse(`broker "${name}"`, ofBroker(name), ['log.roll.ms', '9000']);
  await rehearse('min.insync.replicas of a broker', ofBroker('0'), ['min.insync.replicas', '1']);
  await rehearse('a bad broker value', ofBroker('0'), ['log.roll.ms', 'soon']);
  await rehearse('a fixed broker config', ofBroker('0'), ['node.id', '3']);
  await rehearse('unknown broker config', ofBroker('0'), ['no.such', '1']);
  await showValue(s, topic, 'retention.ms', '5000');
}

export const CONFIG_STORIES = [
  story('DescribeConfigs gives values, sources and synonyms', [DescribeConfigs], async (s) => {
    const topic = ofTopic((await s.topic('t', 1, { 'segment.ms': ' 5000', preallocate: 'TRUE' })).name);
    const describe = (label: string, resource: Resource, configurationKeys: string[] | null, more = {}) =>
      s.send(label, DescribeConfigs, { resources: [{ ...resource, configurationKeys }], ...more });
    await describe('null', topic, null);
    await describe('empty', topic, []);
    await describe('synonyms', topic, null, { includeSynonyms: true });
    await describe('documentation', topic, ['segment.ms'], { includeDocumentation: true });
    await describe('unknown and repeated keys', topic, ['no.such', 'segment.ms', 'segment.ms']);
    await describe('unknown topic', ofTopic(s.name('missing')), null);
    for (const name of ['', 'a b']) await describe(`topic "${name}"`, ofTopic(name), null);
    const usual = ['num.partitions', 'default.replication.factor', 'message.max.bytes', 'auto.create.topics.enable'];
    usual.push('log.cleanup.policy', 'log.segment.bytes', 'delete.topic.enable', 'group.max.size');
    for (const name of ['0', '', '7', 'x']) await describe(`broker "${name}"`, ofBroker(name), usual);
    for (const resourceType of [0, 3, 8, 16, 32])
      await describe(`resource type ${resourceType}`, { resourceType, resourceName: '0' }, ['x']);
    const keyed = { ...topic, configurationKeys: ['segment.ms'] };
    await s.send('a resource twice', DescribeConfigs, { resources: [keyed, keyed] });
    await s.send('no resources', DescribeConfigs, {});
  }),

  story('AlterConfigs replaces every config', [AlterConfigs], async (s) => {
    const topic = ofTopic((await s.topic('t', 1, { 'retention.bytes': 5000 })).name);
    await s.send('replace', AlterConfigs, { resources: [changing(topic, ['segment.ms', '7000'])] });
    await showValue(s, topic, 'segment.ms', '7000', 'retention.bytes');
    await s.send('clear', AlterConfigs, { resources: [changing(topic)] });
    await showValue(s, topic, 'segment.ms', '604800000');
    await refuseBadChanges(s, AlterConfigs);
  }),

  story('IncrementalAlterConfigs leaves the rest alone', [IncrementalAlterConfigs], async (s) => {
    const topic = ofTopic((await s.topic('t', 1, { 'retention.bytes': 5000 })).name);
    const alter = (label: string, ...changes: Change[]) =>
      s.send(label, IncrementalAlterConfigs, { resources: [changing(topic, ...changes)] });
    await alter('set and append', ['segment.ms', '7000', SET], [THROTTLED, '0:0,1:0', APPEND]);
    await alter('append what is there', [THROTTLED, '1:0,2:0', APPEND]);
    await alter('subtract', [THROTTLED, '0:0,9:9', SUBTRACT]);
    await showValue(s, topic, THROTTLED, '1:0,2:0', 'segment.ms', 'retention.bytes');
    await alter('delete', ['retention.bytes', null, DELETE], ['flush.ms', 'ignored', DELETE]);
    await showValue(s, topic, 'retention.bytes', '-1', 'segment.ms');
    for (const [operation, policy] of [
      [APPEND, 'compact'],
      [SUBTRACT, 'delete'],
      [SUBTRACT, 'compact'],
    ] as const)
      await alter(`policy ${policy}, operation ${operation}`, ['cleanup.policy', policy, operation]);
    await showValue(s, topic, 'cleanup.policy', '');
    await alter('nothing');
    await alter('delete an unknown config', ['no.such', null, DELETE]);
    await alter('append to a number', ['segment.ms', '1', APPEND]);
    await alter('append to an unknown config', ['no.such', '1', APPEND]);
    await alter('append null', [THROTTLED, null, APPEND]);
    await alter('operation 9', ['segment.ms', '1', 9]);
    await refuseBadChanges(s, IncrementalAlterConfigs);
  }),

  story('A topic inherits from its broker, and that from the cluster', [], async (s) => {
    const topic = ofTopic((await s.topic('t')).name);
    const steps = [
      ['', '2000000', '2000000'],
      ['0', '3000000', '3000000'],
      ['0', null, '2000000'],
      ['', null, '1048588'],
    ] as const;
    for (const [broker, value, inForce] of steps) {
      const resources = [changing(ofBroker(broker), ['message.max.bytes', value, value === null ? DELETE : SET])];
      await s.send(`broker "${broker}" to ${value}`, IncrementalAlterConfigs, { resources });
      await showValue(s, topic, 'max.message.bytes', inForce);
      await showValue(s, ofBroker('0'), 'message.max.bytes', inForce);
    }
  }),

  story('A group has configs before it has members', [IncrementalAlterConfigs], async (s) => {
    const group = { resourceType: 32, resourceName: s.name('g') };
    const alter = (label: string, change: Change, validateOnly = true, of = group) =>
      s.send(label, IncrementalAlterConfigs, { resources: [changing(of, change)], validateOnly });
    const session = 'consumer.session.timeout.ms';
    await alter('set', [session, '50000'], false);
    await showValue(s, group, session, '50000');
    await s.send('groups with configs', ListConfigResources, { resourceTypes: [32] });
    await alter('not a number', [session, 'soon']);
    await alter('unknown config', ['no.such', '1']);
    await alter('a share config', ['share.auto.offset.reset', 'earliest']);
    await alter('a short session', [session, '10000']);
    await alter('empty group id', [session, '50000'], true, { ...group, resourceName: '' });
    await alter('delete', [session, null, DELETE], false);
    await showValue(s, group, session, '45000');
  }),

  story('ListConfigResources lists by type', [ListConfigResources], async (s) => {
    await s.topic('t');
    for (const resourceTypes of [[], [2], [4], [2, 2], [8], [16], [32], [0], [2, 99]])
      await s.send(`types [${resourceTypes.join()}]`, ListConfigResources, { resourceTypes });
  }),
];
