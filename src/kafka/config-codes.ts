// Kafka's numbers for where a config's value comes from, and for its type.
import type { ConfigSource } from '../config/description.js';
import type { ConfigType } from '../config/values.js';

export const CONFIG_SOURCE_CODES: Record<ConfigSource, number> = {
  topic: 1,
  broker: 2,
  cluster: 3,
  static: 4,
  default: 5,
  group: 8,
};

export const CONFIG_TYPE_CODES: Record<ConfigType, number> = {
  boolean: 1,
  string: 2,
  int: 3,
  long: 5,
  double: 6,
  list: 7,
  password: 9,
};
