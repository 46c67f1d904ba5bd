import { ANONYMOUS } from '../../src/tenancy/principal.js';
import { ErrorCode } from '../../wire/errors.js';
import { AlterClientQuotas } from '../../wire/generated/alter-client-quotas.js';
import type { Cluster } from '../cluster.js';
import { insist } from './admin.js';

/** Keeps changing the quotas that hold requests back, and lifts them at the end so that every client can finish. */
export async function changeQuotas(cluster: Cluster, isWanted: () => boolean, pauseMs: number): Promise<void> {
  const { world } = cluster;
  const { dice } = world;
  const draw = (min: number, max: number): number | null =>
    dice.chance(0.2) ? null : Math.round(dice.scale(min, max));
  const drawQuotas = () => ({
    'produce.bytes': draw(2000, 100_000),
    'fetch.bytes': draw(2000, 100_000),
    'requests.in.flight': dice.chance(0.3) ? dice.integer(1, 4) : null,
    burst: draw(100, 300),
  });
  while (isWanted()) {
    await setQuotas(cluster, Object.entries(drawQuotas()));
    await world.sleep(2 * pauseMs * dice.fraction());
  }
  await setQuotas(
    cluster,
    Object.keys(drawQuotas()).map((key) => [key, null]),
  );
}

async function setQuotas(cluster: Cluster, quotas: [key: string, value: number | null][]): Promise<void> {
  const ops = quotas.map(([key, value]) => ({ key, value: value ?? 0, remove: value === null }));
  const entries = [{ entity: [{ entityType: 'user', entityName: ANONYMOUS.tenant }], ops }];
  cluster.world.trace?.(`the quotas become ${JSON.stringify(quotas)}`);
  await insist(
    cluster,
    AlterClientQuotas,
    { entries },
    (response) => response?.entries[0]!.errorCode === ErrorCode.None || undefined,
  );
}
