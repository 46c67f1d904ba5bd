// Checks on a request to change configs that need no knowledge of the cluster.
import { ErrorCode } from '../../wire/errors.js';
import type { ConfigEdit } from '../config/config-edits.js';
import { bare, SettingError } from '../config/setting-error.js';
import { Refusal } from '../control/refusal.js';

/** Kafka's numbers for the things that have configs. */
export const ConfigResourceType = { Topic: 2, Broker: 4, BrokerLogger: 8, ClientMetrics: 16, Group: 32 } as const;

export interface ConfigResource {
  readonly resourceType: number;
  readonly resourceName: string;
}

export interface ConfigAlteration extends ConfigResource {
  /** Without an operation, a config is set. */
  readonly configs: readonly {
    readonly name: string;
    readonly value: string | null;
    readonly configOperation?: number;
  }[];
}

/** By Kafka's number. */
const OPERATIONS = ['set', 'delete', 'append', 'subtract'] as const;

export function invalidRequest(message: string): Refusal {
  return new Refusal(ErrorCode.InvalidRequest, message);
}

export function unknownTopic(name: string): Refusal {
  return new Refusal(ErrorCode.UnknownTopicOrPartition, `The topic '${name}' does not exist.`);
}

export function toEdits({ configs }: ConfigAlteration): ConfigEdit[] | Refusal {
  if (new Set(configs.map(({ name }) => name)).size < configs.length)
    return invalidRequest('Error due to duplicate config keys');
  const edits: ConfigEdit[] = [];
  for (const { name, value, configOperation = 0 } of configs) {
    const operation = OPERATIONS[configOperation];
    if (operation === undefined) return invalidRequest(`Unknown operations type ${configOperation}`);
    if (operation === 'delete') edits.push({ name, operation });
    else if (value === null) return invalidRequest(`Null value not supported for : ${bare(name)}`);
    else edits.push({ name, operation, value });
  }
  return edits;
}

/** Turns a SettingError into a refusal. */
export function unlessInvalid<Value>(errorCode: ErrorCode, attempt: () => Value): Value | Refusal {
  try {
    return attempt();
  } catch (error) {
    if (!(error instanceof SettingError)) throw error;
    return new Refusal(errorCode, error.message);
  }
}
