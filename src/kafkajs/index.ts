export { type PayloadOptions, Payloads, type Published, withReferences } from './payloads.js';
export { PayloadError } from './payloads-transfer.js';
export { RetriesRefusedError } from './retries-api.js';
export { type Delivery, NotRetriableError, type RetriedMessagePayload } from './retries-messages.js';
export { type RetryingConsumer, type RetryingRunConfig, type RetryOptions, withRetries } from './retries.js';
