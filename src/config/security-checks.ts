// The rules that span the settings of TLS and SASL.
import { type Listener, listener, usesSasl, usesTls } from './address.js';
import type { SettingName, Settings } from './schema.js';
import { SettingError } from './setting-error.js';

export function admitsAnonymous(bound: Listener, settings: Settings): boolean {
  return !usesSasl(bound) && !(usesTls(bound) && settings['ssl.client.auth'] === 'required');
}

export function offersTokens(settings: Settings): boolean {
  return settings['sasl.enabled.mechanisms'].includes('OAUTHBEARER');
}

export function checkSecurity(settings: Settings): void {
  const isSet = (name: SettingName): boolean => [settings[name] ?? []].flat().length > 0;
  const demand = (subject: string, ...names: SettingName[]): void => {
    const missing = names.filter((name) => !isSet(name));
    if (missing.length > 0) throw new SettingError(`${subject} needs ${missing.join(' and ')}`);
  };
  /** A setting that is silently without effect would leave its owner believing in protection that is not there. */
  const forbid = (condition: string, prefix: string): void => {
    const idle = (Object.keys(settings) as SettingName[]).find((name) => name.startsWith(prefix) && isSet(name));
    if (idle !== undefined) throw new SettingError(`${idle} has no effect unless ${condition}`);
  };

  const secured = settings.listeners.find(usesTls);
  if (secured !== undefined) demand(`the listener ${listener.format(secured)}`, 'ssl.keystore.location');
  if (settings['http.ssl.enable']) demand('http.ssl.enable', 'ssl.keystore.location');
  else if (secured === undefined && settings['security.inter.broker.protocol'] !== 'SSL') {
    forbid('one of the listeners has the scheme ssl or sasl_ssl', 'ssl.keystore.location');
  }
  if (settings['ssl.client.auth'] !== 'none') {
    if (!settings.listeners.some(({ scheme }) => scheme === 'ssl')) {
      throw new SettingError('ssl.client.auth has no effect unless one of the listeners has the scheme ssl');
    }
    demand('ssl.client.auth', 'ssl.truststore.location');
  }
  for (const prefix of ['', 'peer.', 'etcd.'] as const) {
    if (isSet(`${prefix}ssl.key.location`)) demand(`${prefix}ssl.key.location`, `${prefix}ssl.keystore.location`);
  }

  if (settings['security.inter.broker.protocol'] === 'SSL') {
    demand('security.inter.broker.protocol=SSL', 'etcd.endpoints');
    for (const name of ['ssl.keystore.location', 'ssl.truststore.location'] as const) {
      if (!isSet(name) && !isSet(`peer.${name}`)) {
        throw new SettingError(`security.inter.broker.protocol=SSL needs peer.${name} or ${name}`);
      }
    }
  } else forbid('security.inter.broker.protocol is SSL', 'peer.ssl.');

  const endpoints = settings['etcd.endpoints'];
  if (endpoints.length === 0 || !endpoints.every((url) => url.startsWith('https:'))) {
    forbid('every one of etcd.endpoints starts with https://', 'etcd.ssl.');
  }

  if (offersTokens(settings)) {
    demand(
      'OAUTHBEARER in sasl.enabled.mechanisms',
      'sasl.oauthbearer.jwks.endpoint.url',
      'sasl.oauthbearer.expected.issuer',
      'sasl.oauthbearer.expected.audience',
    );
  } else forbid('sasl.enabled.mechanisms has OAUTHBEARER', 'sasl.oauthbearer.jwks.endpoint.url');
}
