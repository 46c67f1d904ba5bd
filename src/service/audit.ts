import type { Logger } from '../telemetry/logger.js';
import type { Principal } from '../tenancy/principal.js';

/** The log of administrative changes. Its lines are the only ones with `"audit":true`. */
export class Audit {
  private readonly logger: Logger;

  /** Turning down the noise must not lose the record of who did what. Only `silent` does that. */
  constructor(logger: Logger, isAlwaysOn = true) {
    const isHidden = ['warn', 'error', 'fatal'].includes(logger.level);
    this.logger = isAlwaysOn && isHidden ? logger.child({}, { level: 'info' }) : logger;
  }

  /**
   * For a change that has been made. `action` is fixed text such as "topic deleted". `details` holds no secret, and
   * names a `tenant` if the change was not to the principal's own.
   */
  record({ tenant, user }: Principal, action: string, details: Readonly<Record<string, unknown>> = {}): void {
    this.logger.info({ tenant, ...details, audit: true, by: `${tenant}/${user}` }, action);
  }
}
