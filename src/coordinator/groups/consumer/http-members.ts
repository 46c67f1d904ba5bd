// A member that fetches over HTTP is an ordinary one whose heartbeats the coordinator makes for it.
import type { Settings } from '../../../config/settings.js';
import type { ConsumerProfile } from './records.js';

export const HTTP_CLIENT_ID = 'quorate-http';

export function isHttpMember({ clientId, classic }: ConsumerProfile): boolean {
  return clientId === HTTP_CLIENT_ID && classic === null;
}

/** It gives up partitions within one heartbeat, so its rebalance timeout is free to hold this. */
export function httpSessionMs(profile: ConsumerProfile, settings: Settings): number | undefined {
  if (!isHttpMember(profile)) return undefined;
  return Math.min(profile.rebalanceTimeoutMs, settings['group.max.session.timeout.ms']);
}
