import { withContainerDefaults } from './container.js';
import { checkTogether } from './cross-checks.js';
import type { ConfigFile } from './file.js';
import { defaultsFor, type Settings, withGiven } from './schema.js';
import { parseEnvironment, parseSource, type Environment, type GivenValues } from './sources.js';

export type { Address, Listener } from './address.js';
export { describeSettings, type ConfigDescription } from './description.js';
export type { Settings } from './schema.js';
export { SettingError } from './setting-error.js';

/** In order of precedence. */
export interface SettingSources {
  /** By setting name. */
  readonly flags?: GivenValues;
  readonly environment?: Environment;
  readonly file?: ConfigFile;
}

/** Throws SettingError for a bad value in any source, even one that another overrides. */
export function resolveSettings(sources: SettingSources): Settings {
  const given = givenSettings(sources);
  const settings = defaultSettings(given['container.defaults.enable'] ? withContainerDefaults(given) : given);
  checkTogether(settings, given);
  return settings;
}

/** Only what the sources set. Each value is checked, but not whether they make a node together. */
export function givenSettings({ flags = {}, environment = {}, file }: SettingSources): Partial<Settings> {
  return {
    ...(file && parseSource(file.values, (name) => `${name} (in ${file.path})`)),
    ...parseEnvironment(environment),
    ...parseSource(flags, (name) => name),
  };
}

/** The defaults with `overrides` on top. Nothing is checked. */
export function defaultSettings(overrides: Partial<Settings> = {}): Settings {
  return withGiven(defaultsFor(overrides), overrides);
}
