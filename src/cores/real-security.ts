// The certificates and signing keys of a real node. Whatever its settings do not call for is not even loaded.
import { fileURLToPath } from 'node:url';
import { usesTls } from '../config/address.js';
import { offersTokens } from '../config/security-checks.js';
import { SettingError, type Settings } from '../config/settings.js';
import type { NodeParts } from '../node/parts.js';
import type { CertificateFiles, Certificates } from '../platform/certificates.js';
import { Chore } from '../platform/chore.js';
import { systemClock } from '../platform/clock.js';
import { HandshakePacer } from '../platform/handshake-pacer.js';
import { Reloaded, type Texts } from '../platform/reloaded.js';
import type { TokenVerifier } from '../tenancy/tokens.js';

const REVIEW_MS = 1000;

type SecurityParts = Pick<NodeParts, 'settings' | 'logger' | 'metrics' | 'teardown' | 'fail'>;

export interface RealSecurity {
  readonly forNode: Pick<NodeParts, 'tlsNetworks' | 'peerNetwork' | 'tokens'>;
  readonly forHttp: Reloaded<Certificates> | undefined;
  readonly forEtcd: Reloaded<Certificates> | undefined;
}

/** Throws SettingError for files that are of no use. */
export async function openSecurity(parts: SecurityParts): Promise<RealSecurity> {
  const { settings, metrics } = parts;
  const { clients, peers, etcd } = {
    clients: await openCertificates(parts, 'clients', clientFiles(settings)),
    peers: await openCertificates(parts, 'peers', peerFiles(settings)),
    etcd: await openCertificates(parts, 'etcd', filesOf(settings, 'etcd.')),
  };
  const expiryHelp = "When this node's certificate for `clients`, `peers` or `etcd` expires, in Unix time.";
  metrics.gauge('quorate_certificate_expiry_timestamp_seconds', expiryHelp, ['use'], (emit) => {
    for (const [use, each] of Object.entries({ clients, peers, etcd })) {
      if (each?.current.expiresAtMs !== undefined) emit(each.current.expiresAtMs / 1000, use);
    }
  });
  if (peers !== undefined && settings['cluster.secret'] === undefined) refuseSharedAuthority(peers, clients, settings);

  const tls = (clients ?? peers) && (await import('../platform/tls-network.js'));
  const pacer = new HandshakePacer(systemClock);
  const tlsNetworks = clients && {
    ssl: tls!.tlsNetwork(clients, settings['ssl.client.auth'], pacer),
    sasl_ssl: tls!.tlsNetwork(clients, 'none', pacer),
  };
  const peerNetwork = peers && tls!.tlsNetwork(peers, 'required');
  const tokens = offersTokens(settings) ? await openTokens(parts) : undefined;
  const forHttp = settings['http.ssl.enable'] ? clients : undefined;
  return { forNode: { tlsNetworks, peerNetwork, tokens }, forHttp, forEtcd: etcd };
}

function filesOf(settings: Settings, prefix: '' | 'peer.' | 'etcd.'): CertificateFiles {
  return {
    keystore: settings[`${prefix}ssl.keystore.location`],
    key: settings[`${prefix}ssl.key.location`],
    keyPassword: settings['ssl.key.password'],
    truststore: settings[`${prefix}ssl.truststore.location`],
  };
}

function clientFiles(settings: Settings): CertificateFiles | undefined {
  return settings.listeners.some(usesTls) || settings['http.ssl.enable'] ? filesOf(settings, '') : undefined;
}

function peerFiles(settings: Settings): CertificateFiles | undefined {
  if (settings['security.inter.broker.protocol'] !== 'SSL') return undefined;
  const [own, shared] = [filesOf(settings, 'peer.'), filesOf(settings, '')];
  return { ...(own.keystore === undefined ? shared : own), truststore: own.truststore ?? shared.truststore };
}

/** Without a secret, a certificate is all that makes a peer, so no client's may pass for one. */
function refuseSharedAuthority(
  peers: Reloaded<Certificates>,
  clients: Reloaded<Certificates> | undefined,
  settings: Settings,
): void {
  const ofClients = clients?.current.authorities ?? [];
  // A client can send its authority's certificate along, so one that the nodes' authority signed counts too.
  const isShared = peers.current.authorities.some(({ publicKey }) =>
    ofClients.some((each) => each.publicKey.equals(publicKey) || each.verify(publicKey)),
  );
  if (!isShared) return;
  throw new SettingError(
    `${settings['peer.ssl.truststore.location']} shares an authority with ssl.truststore.location, so a client could ` +
      'join as a node; give the nodes an authority of their own, or set cluster.secret',
  );
}

async function openCertificates(
  parts: SecurityParts,
  use: string,
  files: CertificateFiles | undefined,
): Promise<Reloaded<Certificates> | undefined> {
  const paths = [files?.keystore, files?.key, files?.truststore].filter((path) => path !== undefined);
  if (files === undefined || paths.length === 0) return undefined;
  const { readCertificates } = await import('../platform/certificates.js');
  return keepLoaded(parts, use, paths, (texts) => readCertificates(files, texts, systemClock.wallMs()));
}

async function openTokens(parts: SecurityParts): Promise<TokenVerifier> {
  const { settings, teardown } = parts;
  const { parseKeySet, TokenVerifier } = await import('../tenancy/tokens.js');
  const url = settings['sasl.oauthbearer.jwks.endpoint.url']!;
  if (new URL(url).protocol === 'file:') {
    const path = fileURLToPath(url);
    const keys = await keepLoaded(parts, 'tokens', [path], (texts) => parseKeySet(texts(path), path));
    return new TokenVerifier(keys, settings, systemClock);
  }
  const { FetchedKeys } = await import('../tenancy/fetched-keys.js');
  const refreshMs = settings['sasl.oauthbearer.jwks.endpoint.refresh.ms'];
  const keys = new FetchedKeys({ url, refreshMs, clock: systemClock, failed: complainer(parts, 'tokens') });
  teardown.add(() => keys.close());
  // Not awaited: a node must be able to start while its identity provider is away.
  repeat(parts, () => keys.review()).hasten();
  return new TokenVerifier(keys, settings, systemClock);
}

async function keepLoaded<Value>(
  parts: SecurityParts,
  use: string,
  paths: readonly string[],
  make: (texts: Texts) => Value,
): Promise<Reloaded<Value>> {
  const loaded = await Reloaded.open(paths, make).catch((cause: Error) => {
    throw new SettingError(`cannot use the keys for ${use}: ${cause.message}`, { cause });
  });
  const complain = complainer(parts, use);
  repeat(parts, async () => {
    if (await loaded.review().catch(complain)) parts.logger.info({ use, paths }, 'reloaded keys');
  });
  return loaded;
}

function complainer({ metrics, logger }: SecurityParts, use: string): (error: Error) => undefined {
  const help = 'Times that new certificates, or signing keys for `tokens`, could not be used.';
  const failures = metrics.counter('quorate_key_reload_failures_total', help, ['use']).cell(use);
  return ({ message }) => {
    failures.value++;
    logger.error({ use, reason: message }, 'cannot load new keys; any earlier ones stay in use');
    return undefined;
  };
}

function repeat({ teardown, fail }: SecurityParts, work: () => Promise<void>): Chore {
  const chore = new Chore(systemClock, REVIEW_MS, work, fail);
  teardown.add(() => chore.stop());
  return chore;
}
