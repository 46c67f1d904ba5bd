import { Readable } from 'node:stream';
import type * as S3 from '@aws-sdk/client-s3';
import { createAgents } from './s3-agents.js';
import { Attempt, translate } from './s3-attempt.js';
import {
  type ByteRange,
  checkKey,
  exactly,
  type ObjectFacts,
  type ObjectStore,
  ObjectStoreError,
  type SignedRequest,
} from './store.js';

/** The SDK retries 5xx, throttling and broken connections, with backoff. It cannot send a streamed body again. */
const ATTEMPTS_MAX = 3;
/** S3 answers a copy only when it is done, so silence says nothing about it. */
const COPY_TIMEOUT_FACTOR = 4;
/** A transfer shows progress between pieces, so they must not be large. */
const PIECE_BYTES = 1024 * 1024;

export interface S3Options {
  readonly bucket: string;
  /** Empty, or ending in a slash. */
  readonly prefix: string;
  readonly region: string;
  /** Undefined for Amazon's own. */
  readonly endpoint?: string | undefined;
  /** Where clients reach the service, if not at `endpoint`. */
  readonly publicEndpoint?: string | undefined;
  /** Undefined leaves it to the SDK: its variables and files, then the role of the pod or instance. */
  readonly credentials?: { readonly accessKeyId: string; readonly secretAccessKey: string } | undefined;
  readonly encryption?: 'AES256' | 'aws:kms' | undefined;
  readonly kmsKeyId?: string | undefined;
  readonly timeoutMs: number;
  /** S3 gives at most 1000. */
  readonly keysPerPage?: number;
}

interface Connection {
  readonly sdk: typeof S3;
  readonly client: S3.S3Client;
  readonly signer: S3.S3Client;
}

const quiet = (): void => {};

/** Any S3-compatible service. The SDK is loaded at the first call. */
export class S3Store implements ObjectStore {
  private connecting: Promise<Connection> | undefined;
  private readonly attempts = new Set<Attempt>();
  private readonly agents = createAgents();
  private isClosed = false;

  constructor(private readonly options: S3Options) {}

  async put(
    key: string,
    body: AsyncIterable<Buffer> | Iterable<Buffer>,
    sizeBytes: number,
    signal?: AbortSignal,
  ): Promise<void> {
    const input = { ...this.locate(key), ...this.encryption(), ContentLength: sizeBytes };
    let bodyFailure: { readonly error: unknown } | undefined;
    async function* feed(attempt: Attempt): AsyncGenerator<Buffer> {
      try {
        // Time that the source takes is not the service's silence.
        attempt.pause();
        for await (const chunk of exactly(body, sizeBytes)) {
          for (let at = 0; at < chunk.length; at += PIECE_BYTES) {
            attempt.watch();
            yield chunk.subarray(at, at + PIECE_BYTES);
          }
          attempt.pause();
        }
        attempt.watch();
      } catch (error) {
        if (attempt.signal.aborted) return;
        bodyFailure = { error };
        attempt.abort('its body failed');
      }
    }
    if (sizeBytes === 0) await exactly(body, 0).next();
    let stream: Readable | undefined;
    try {
      await this.request('write', signal, ({ sdk, client }, attempt) => {
        if (sizeBytes > 0) stream = Readable.from(feed(attempt), { objectMode: false });
        const command = new sdk.PutObjectCommand({ ...input, Body: stream ?? Buffer.alloc(0) });
        return client.send(command, { abortSignal: attempt.signal });
      });
    } catch (error) {
      throw bodyFailure === undefined ? error : bodyFailure.error;
    } finally {
      stream?.destroy();
    }
  }

  async *get(key: string, range?: ByteRange, signal?: AbortSignal): AsyncGenerator<Buffer> {
    const input = { ...this.locate(key), ...(range && { Range: `bytes=${range.start}-${range.end - 1}` }) };
    if (range !== undefined && range.end <= range.start) return;
    const { sdk, client } = await this.connect();
    const attempt = this.begin(signal, this.options.timeoutMs);
    let body: Readable | undefined;
    try {
      const reply = await attempt.race(client.send(new sdk.GetObjectCommand(input), { abortSignal: attempt.signal }));
      body = reply.Body as Readable;
      attempt.signal.addEventListener('abort', () => body?.destroy());
      // S3 shortens a range that runs past the end, and a proxy may ignore one.
      if (range !== undefined && reply.ContentLength !== range.end - range.start)
        throw new ObjectStoreError('damaged', `the object ${key} lacks the bytes from ${range.start} to ${range.end}`);
      let seenBytes = 0;
      for await (const chunk of body as AsyncIterable<Buffer>) {
        seenBytes += chunk.length;
        attempt.pause();
        yield chunk;
        attempt.watch();
      }
      if (seenBytes !== (reply.ContentLength ?? seenBytes))
        throw new ObjectStoreError('unavailable', 'cannot read an object: the reply was cut short');
    } catch (error) {
      throw translate('read', error, attempt);
    } finally {
      this.end(attempt);
      body?.destroy();
    }
  }

  async stat(key: string): Promise<ObjectFacts | undefined> {
    const input = this.locate(key);
    try {
      const { ContentLength = 0 } = await this.request('look up', undefined, ({ sdk, client }, { signal }) =>
        client.send(new sdk.HeadObjectCommand(input), { abortSignal: signal }),
      );
      return { key, sizeBytes: ContentLength };
    } catch (error) {
      if (error instanceof ObjectStoreError && error.reason === 'missing') return undefined;
      throw error;
    }
  }

  async delete(key: string): Promise<void> {
    const input = this.locate(key);
    try {
      await this.request('delete', undefined, ({ sdk, client }, { signal }) =>
        client.send(new sdk.DeleteObjectCommand(input), { abortSignal: signal }),
      );
    } catch (error) {
      // S3 answers 204 for an object that is not there, and some of its imitators 404.
      if (!(error instanceof ObjectStoreError && error.reason === 'missing')) throw error;
    }
  }

  async *list(prefix: string): AsyncGenerator<ObjectFacts> {
    const { bucket, prefix: root, keysPerPage } = this.options;
    let token: string | undefined;
    do {
      const input = { Bucket: bucket, Prefix: root + prefix, MaxKeys: keysPerPage, ContinuationToken: token };
      const page = await this.request('list', undefined, ({ sdk, client }, { signal }) =>
        client.send(new sdk.ListObjectsV2Command(input), { abortSignal: signal }),
      );
      for (const { Key = '', Size = 0 } of page.Contents ?? [])
        if (!Key.endsWith('/')) yield { key: Key.slice(root.length), sizeBytes: Size };
      // A page may be short, or empty, and still not be the last.
      token = page.IsTruncated === true ? page.NextContinuationToken : undefined;
    } while (token !== undefined);
  }

  async copy(fromKey: string, toKey: string): Promise<void> {
    const { Bucket, Key } = this.locate(fromKey);
    const input = { ...this.locate(toKey), ...this.encryption(), CopySource: `${Bucket}/${Key}` };
    await this.request(
      'copy',
      undefined,
      ({ sdk, client }, { signal }) => client.send(new sdk.CopyObjectCommand(input), { abortSignal: signal }),
      this.options.timeoutMs * COPY_TIMEOUT_FACTOR,
    );
  }

  async uploadUrl(key: string, sizeBytes: number, validMs: number): Promise<SignedRequest> {
    const { encryption, kmsKeyId } = this.options;
    const headers = {
      'content-length': String(sizeBytes),
      ...(encryption && { 'x-amz-server-side-encryption': encryption }),
      ...(kmsKeyId && { 'x-amz-server-side-encryption-aws-kms-key-id': kmsKeyId }),
    };
    const input = { ...this.locate(key), ...this.encryption(), ContentLength: sizeBytes };
    const names = new Set(Object.keys(headers));
    const limits = { expiresIn: Math.ceil(validMs / 1000), signableHeaders: names, unhoistableHeaders: names };
    const { getSignedUrl } = await import('@aws-sdk/s3-request-presigner');
    const url = await this.request('sign for', undefined, ({ sdk, signer }) =>
      getSignedUrl(signer, new sdk.PutObjectCommand(input), limits),
    );
    return { url, headers };
  }

  async downloadUrl(key: string, validMs: number): Promise<SignedRequest> {
    const input = this.locate(key);
    const { getSignedUrl } = await import('@aws-sdk/s3-request-presigner');
    const url = await this.request('sign for', undefined, ({ sdk, signer }) =>
      getSignedUrl(signer, new sdk.GetObjectCommand(input), { expiresIn: Math.ceil(validMs / 1000) }),
    );
    return { url, headers: {} };
  }

  close(): void {
    this.isClosed = true;
    for (const attempt of this.attempts) attempt.abort('the node is stopping');
    for (const agent of Object.values(this.agents)) agent.destroy();
  }

  private locate(key: string): { Bucket: string; Key: string } {
    checkKey(key);
    return { Bucket: this.options.bucket, Key: this.options.prefix + key };
  }

  private encryption(): Pick<S3.PutObjectRequest, 'ServerSideEncryption' | 'SSEKMSKeyId'> {
    return { ServerSideEncryption: this.options.encryption, SSEKMSKeyId: this.options.kmsKeyId };
  }

  private async request<Reply>(
    action: string,
    signal: AbortSignal | undefined,
    send: (connection: Connection, attempt: Attempt) => Promise<Reply>,
    timeoutMs = this.options.timeoutMs,
  ): Promise<Reply> {
    const connection = await this.connect();
    const attempt = this.begin(signal, timeoutMs);
    try {
      return await attempt.race(send(connection, attempt));
    } catch (error) {
      const failure = translate(action, error, attempt);
      // A refusal can come before the body has gone, and the connection would wait for the rest.
      attempt.abort('it failed');
      throw failure;
    } finally {
      this.end(attempt);
    }
  }

  private begin(signal: AbortSignal | undefined, timeoutMs: number): Attempt {
    if (this.isClosed) throw new ObjectStoreError('unavailable', 'the node is stopping');
    const attempt = new Attempt(timeoutMs, signal);
    this.attempts.add(attempt);
    return attempt;
  }

  private end(attempt: Attempt): void {
    attempt.end();
    this.attempts.delete(attempt);
  }

  private connect(): Promise<Connection> {
    // The SDK's version is pinned to one that runs on Node.js 20. Its notice about later ones would break the log's format.
    process.env['AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED'] ??= 'true';
    return (this.connecting ??= import('@aws-sdk/client-s3').then((sdk) => {
      const { endpoint, publicEndpoint } = this.options;
      const client = new sdk.S3Client(this.clientConfig(endpoint));
      return { sdk, client, signer: publicEndpoint ? new sdk.S3Client(this.clientConfig(publicEndpoint)) : client };
    }));
  }

  private clientConfig(endpoint: string | undefined): S3.S3ClientConfig {
    const { region, credentials } = this.options;
    return {
      region,
      ...(endpoint !== undefined && { endpoint, forcePathStyle: true }),
      ...(credentials !== undefined && { credentials: { ...credentials } }),
      maxAttempts: ATTEMPTS_MAX,
      // The default adds a trailer that many services refuse. Callers verify their own checksums, end to end.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      requestHandler: this.agents,
      // Without one, the SDK writes its warnings to the console, outside the node's log.
      logger: { debug: quiet, info: quiet, warn: quiet, error: quiet },
    };
  }
}
