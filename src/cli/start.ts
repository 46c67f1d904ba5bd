import { readConfigFile } from '../config/file.js';
import { resolveSettings } from '../config/settings.js';
import { unknownVariables } from '../config/sources.js';
import type { StartArguments } from './program.js';
import { serve, stopSignal } from './serve.js';

/** `quorate start`. Resolves after a clean stop. */
export async function start({ configPath, flags }: StartArguments): Promise<void> {
  const file = configPath === undefined ? undefined : await readConfigFile(configPath);
  const settings = resolveSettings({ flags, environment: process.env, file });
  const signalled = stopSignal();

  // Loaded only now, so that --help and a bad setting are answered at once.
  const [{ openBroker }, { createLogger }] = await Promise.all([
    import('../broker.js'),
    import('../telemetry/logger.js'),
  ]);
  const logger = createLogger(settings['log.level']);
  for (const variable of unknownVariables(process.env))
    logger.warn({ variable }, 'ignoring a variable that names no setting');

  const opening = openBroker(settings, logger);
  // The caller prints only the message, which is all that a busy port or a locked directory needs.
  opening.catch((error: unknown) => logger.debug({ err: error }, 'cannot start'));
  await serve(opening, signalled, logger);
}
