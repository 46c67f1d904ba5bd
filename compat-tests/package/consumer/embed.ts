// Compiled as an ES module and as CommonJS.
import { existsSync } from 'node:fs';
import { type BrokerOptions, type RunningBroker, SettingError, startBroker } from 'quorate';
import { roundTrip } from './round-trip.cjs';

async function main(): Promise<void> {
  // @ts-expect-error The names of settings are typed.
  const misspelt: BrokerOptions = { settings: { 'num.partition': 3 } };
  const isRefused = await startBroker(misspelt).catch((error: unknown) => error instanceof SettingError);

  const broker: RunningBroker = await startBroker({ settings: { 'log.retention.ms': '1h' } });
  const values = await roundTrip(broker.bootstrapServers, 'hello');
  // These load further parts of the package.
  const headers = { authorization: `Bearer ${broker.adminToken}` };
  const statuses = [];
  for (const path of ['/metrics', '/v1/tenants'])
    statuses.push((await fetch(broker.httpUrl + path, { headers })).status);
  await broker.stop();
  console.log(JSON.stringify({ isRefused, values, statuses, isDataKept: existsSync(broker.dataDir) }));
}

void main();
