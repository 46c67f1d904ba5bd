import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { Child } from '../../../scripts/cluster/index.js';
import { STEADY_LEADERS, useDeployment } from '../../support/deployment.js';
import { supervised } from './process.js';

const pathOf = (name: string) => fileURLToPath(new URL(name, import.meta.url));

const deployment = useDeployment(3, { settings: STEADY_LEADERS });

test('a NestJS microservice answers requests on its first start against an empty cluster', async () => {
  const commandLine = [process.execPath, '--import', 'tsx', pathOf('microservice.ts'), deployment.addresses.join()];
  const application = supervised(
    new Child(commandLine, { env: { TSX_TSCONFIG_PATH: pathOf('../../tsconfig.json'), NO_COLOR: '1' } }),
  );
  const { lines } = application;
  await application.waitUntil('a connection', () => lines.includes('connected'));
  await application.waitUntil('the event', () => lines.includes('event Ada'));

  expect(lines.filter((line) => line.startsWith('reply '))).toEqual(['reply 3', 'reply 12', 'reply 0']);
  expect(
    lines.filter((line) => /ERROR.* Response /.test(line)),
    'error replies that kafkajs logged',
  ).toEqual([]);
});
