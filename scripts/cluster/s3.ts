import { randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { CreateBucketCommand, DeleteObjectCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { type S3Options, S3Store } from '../../src/objects/s3-store.js';
import { ensureS3Server, type S3Tool } from '../tools/s3.js';
import { freePort, LOOPBACK } from './ports.js';
import { makeScratchDir, removeDir } from './scratch.js';
import { Server } from './server.js';

// With this and static keys, the SDK never asks a metadata address, here or in the nodes that inherit it.
process.env.AWS_EC2_METADATA_DISABLED = 'true';
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

export const BUCKET = 'quorate';
const REGION = 'us-east-1';
/** SeaweedFS's. Each takes a port for HTTP and one for gRPC. */
const PARTS = ['s3', 'master', 'volume', 'filer'];

/** An S3-compatible server on loopback, with one bucket. */
export class S3Server extends Server {
  readonly endpoint: string;
  readonly credentials = {
    accessKeyId: randomBytes(10).toString('hex'),
    secretAccessKey: randomBytes(20).toString('hex'),
  };

  constructor(
    readonly tool: S3Tool,
    readonly directory: string,
    readonly port: number,
  ) {
    super();
    this.endpoint = `http://${LOOPBACK}:${port}`;
  }

  /** For a node. `endpoint` may be that of a proxy. */
  settings(endpoint = this.endpoint): Record<string, string> {
    return {
      'object.store.url': `s3://${BUCKET}`,
      'object.store.endpoint': endpoint,
      'object.store.access.key.id': this.credentials.accessKeyId,
      'object.store.secret.access.key': this.credentials.secretAccessKey,
    };
  }

  /** The caller closes it. */
  openStore(options: Partial<S3Options> = {}): S3Store {
    const { endpoint, credentials } = this;
    return new S3Store({
      bucket: BUCKET,
      prefix: '',
      region: REGION,
      endpoint,
      credentials,
      timeoutMs: 60_000,
      ...options,
    });
  }

  /** The SDK as it comes. The caller destroys it. */
  openClient(): S3Client {
    const { endpoint, credentials } = this;
    return new S3Client({
      endpoint,
      credentials: { ...credentials },
      region: REGION,
      forcePathStyle: true,
      maxAttempts: 1,
    });
  }

  /** Ready means that an object can be written. */
  async ready(): Promise<void> {
    const client = this.openClient();
    const object = { Bucket: BUCKET, Key: 'ready' };
    await this.child.waitUntil(`${this.tool.kind} to take an object`, async () => {
      const limit = { abortSignal: AbortSignal.timeout(40_000) };
      // It fails once the bucket exists.
      await client.send(new CreateBucketCommand({ Bucket: BUCKET }), limit).catch(() => {});
      await client.send(new PutObjectCommand({ ...object, Body: randomBytes(8192) }), limit);
      await client.send(new DeleteObjectCommand(object), limit);
      return true;
    });
    client.destroy();
  }

  async stop(): Promise<void> {
    if (this.isRunning) await this.kill();
    if (this.tool.kind === 'seaweedfs') removeSockets(this.port);
    await removeDir(this.directory);
  }

  protected command() {
    const { tool, port, directory } = this;
    if (tool.kind === 'moto')
      return { commandLine: [tool.command, '-m', 'moto.server', '-H', LOOPBACK, '-p', String(port)], env: tool.env };
    const ports = PARTS.flatMap((part, at) => [
      `-${part}.port=${port + 2 * at}`,
      `-${part}.port.grpc=${port + 2 * at + 1}`,
    ]);
    const flags = [
      `-dir=${directory}`,
      `-ip=${LOOPBACK}`,
      `-ip.bind=${LOOPBACK}`,
      '-master.telemetry=false',
      // Otherwise a lone master waits half a minute for an election.
      '-master.peers=none',
      '-volume.max=32',
      '-volume.minFreeSpace=0',
      '-s3',
      '-s3.port.iceberg=0',
      `-s3.config=${join(directory, 'identities.json')}`,
    ];
    return {
      commandLine: [tool.command, 'server', ...flags, ...ports],
      env: tool.env,
    };
  }
}

export async function startS3(parentDir?: string): Promise<S3Server> {
  const server = new S3Server(
    await ensureS3Server(),
    await makeScratchDir('s3', parentDir),
    await freePort(2 * PARTS.length),
  );
  const { accessKeyId: accessKey, secretAccessKey: secretKey } = server.credentials;
  const identities = [{ name: 'quorate', credentials: [{ accessKey, secretKey }], actions: ['Admin'] }];
  if (server.tool.kind === 'seaweedfs') process.once('exit', () => removeSockets(server.port));
  try {
    await writeFile(join(server.directory, 'identities.json'), JSON.stringify({ identities }));
    await server.restart();
  } catch (error) {
    await server.stop();
    throw error;
  }
  return server;
}

/** SeaweedFS makes these in /tmp whatever its flags say, and leaves them when it is killed. */
function removeSockets(firstPort: number): void {
  for (const [at, part] of PARTS.entries())
    rmSync(`/tmp/seaweedfs-${part}-${firstPort + 2 * at}.sock`, { force: true });
}
