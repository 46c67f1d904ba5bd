// Broker configs that Kafka lets a client change and that mean nothing here. Tools and scripts that set them go on
// working. None may promise anything about security, durability or limits: those are refused.
import { define, type Definition } from './definition.js';
import { duration, INT_MAX, integer, LONG_MAX, MINUTE_MS, ratio } from './quantities.js';
import { SCHEMA } from './schema.js';
import { BROKER_NAMES, TOPIC_SCHEMA, WITHOUT_EFFECT } from './topic-schema.js';

const threads = (count: number) => define(integer(1, INT_MAX), count, 'No effect: a node is one event loop.');
const NO_KERBEROS = 'No effect: Kerberos is not offered.';

export const IGNORED_TUNING: Readonly<Record<string, Definition<unknown>>> = {
  'background.threads': threads(10),
  'log.cleaner.threads': threads(1),
  'num.io.threads': threads(8),
  'num.network.threads': threads(3),
  'num.recovery.threads.per.data.dir': threads(2),
  'num.replica.fetchers': threads(1),
  'sasl.kerberos.min.time.before.relogin': define(duration(0, LONG_MAX), MINUTE_MS, NO_KERBEROS),
  'sasl.kerberos.ticket.renew.jitter': define(ratio, 0.05, NO_KERBEROS),
  'sasl.kerberos.ticket.renew.window.factor': define(ratio, 0.8, NO_KERBEROS),
  ...Object.fromEntries(
    Object.entries(BROKER_NAMES).flatMap(([topicName, name]) => {
      const definition = WITHOUT_EFFECT[topicName];
      return definition === undefined ? [] : [[name, definition]];
    }),
  ),
};

/** Kafka stores a topic's config that is set on a broker, and never applies it. */
export const MISPLACED: Readonly<Record<string, Definition<unknown>>> = Object.fromEntries(
  [...TOPIC_SCHEMA]
    .filter(([name]) => !(name in SCHEMA || name in IGNORED_TUNING))
    .map(([name, { type, fallback }]) => [
      name,
      define(type, fallback, "No effect on a broker: this is a topic's config."),
    ]),
);
