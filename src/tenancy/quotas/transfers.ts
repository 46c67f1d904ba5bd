// Holds large payloads to a tenant's quotas. Where it has no quota for objects, they count against the one for records,
// so that a large value is no way round that.
import type { QuotaName } from './definitions.js';
import type { TenantMeter } from './meter.js';

export interface Transfer {
  end(): void;
}

/** Resolves to the quota that is in the way once the time is up. `charge` runs before the next in line is looked at. */
export function beginTransfer(
  meter: TenantMeter,
  patienceMs: number,
  charge: () => void,
): Promise<Transfer | QuotaName> {
  const begin = (): Transfer => {
    let hasEnded = false;
    meter.add('object.transfers', 1);
    charge();
    return {
      end() {
        if (!hasEnded) meter.add('object.transfers', -1);
        hasEnded = true;
      },
    };
  };
  const line = meter.lines.objects;
  if (line.blockedBy() === undefined) return Promise.resolve(begin());
  return new Promise((resolve) =>
    line.join({ released: (hasTurn, quota) => resolve(hasTurn ? begin() : quota) }, patienceMs),
  );
}

/** `otherwise` is left out where the bytes have been charged as records already. */
export function chargeObjectBytes(
  meter: TenantMeter,
  sizeBytes: number,
  otherwise: 'produce.bytes' | 'fetch.bytes' | undefined,
): void {
  const rate = meter.rates['object.bytes'] === undefined ? otherwise : 'object.bytes';
  if (rate !== undefined) meter.take(rate, sizeBytes);
}

/** Counts the bytes until the next census, or else returns why they may not be stored. */
export function checkObjectRoom(meter: TenantMeter, sizeBytes: number): string | undefined {
  const name = meter.limits['object.storage.bytes'] === undefined ? 'storage.bytes' : 'object.storage.bytes';
  const limit = meter.limits[name];
  if (limit === undefined) return undefined;
  if (meter.usage(name) + sizeBytes > limit) return meter.refuse(name);
  meter.add(name, sizeBytes);
  return undefined;
}
