import { type MetadataStore, StoreUnavailableError } from '../store.js';

/** Fails at one step. Step 0 is before the first transaction, step 1 is after it has been applied, and so on. */
export function cutShort(store: MetadataStore, step: number): MetadataStore {
  let steps = 0;
  const pass = (): void => {
    if (steps++ === step) throw new StoreUnavailableError('cut short');
  };
  return {
    watch: (observer) => store.watch(observer),
    sync: () => store.sync(),
    close: () => store.close(),
    async transact(transaction) {
      pass();
      const revision = await store.transact(transaction);
      pass();
      return revision;
    },
  };
}
