// What the first core and each further one tell each other. The channel keeps their order. No record crosses it.
import type { Settings } from '../config/settings.js';
import type { StoreChange, StoreEntry, StoreTransaction } from '../control/store/store.js';
import type { RenderedFamily } from '../telemetry/exposition.js';

export type StoreRequest =
  | { readonly kind: 'watch' }
  | { readonly kind: 'sync'; readonly callId: number }
  | { readonly kind: 'transact'; readonly callId: number; readonly transaction: StoreTransaction };

export type StoreNews =
  | { readonly kind: 'reset'; readonly entries: readonly StoreEntry[]; readonly revision: number }
  | { readonly kind: 'change'; readonly changes: readonly StoreChange[] }
  | { readonly kind: 'answer'; readonly callId: number; readonly revision: number | undefined }
  | { readonly kind: 'closed' };

export type ToCore =
  | { readonly kind: 'open'; readonly hostSettings: Settings; readonly core: number }
  | { readonly kind: 'allJoined' }
  | { readonly kind: 'scrape'; readonly core: number }
  | { readonly kind: 'stop' }
  | { readonly kind: 'store'; readonly news: StoreNews };

export type FromCore =
  | { readonly kind: 'joined' }
  | { readonly kind: 'ready' }
  | { readonly kind: 'failed'; readonly message: string }
  | { readonly kind: 'metrics'; readonly families: readonly RenderedFamily[] }
  | { readonly kind: 'store'; readonly request: StoreRequest };
