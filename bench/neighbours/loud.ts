// The flooding tenant's process.
import { encodeRequestFrame } from '../../scripts/cluster/wire-client.js';
import { loadCodecs } from '../../wire/compression/index.js';
import { SaslAuthenticate } from '../../wire/generated/sasl-authenticate.js';
import { SaslHandshake } from '../../wire/generated/sasl-handshake.js';
import { Connection } from '../driver/connection.js';
import { type Conversation, type FloodName, FLOODS } from './floods.js';
import { answerOrders, PASSWORD, type Site } from './site.js';

/** Each order ends the flood before it, and is answered with that one's rate since the mark. */
export type LoudOrder = { readonly start?: Site & { readonly flood: FloodName }; readonly isMark?: true };
export interface LoudFigures {
  readonly perSecond: number;
}

const open = new Set<Connection>();
let tally = { amount: 0, sinceMs: 0 };

function dial(address: string, user: string, converse: () => Conversation): void {
  const logins = [
    encodeRequestFrame(SaslHandshake, 1, { mechanism: 'PLAIN' }, 0),
    encodeRequestFrame(SaslAuthenticate, 2, { authBytes: Buffer.from(`\0${user}\0${PASSWORD}`) }, 0),
  ];
  const conversation = converse();
  let dueCount = 0;
  const redial = (): void => {
    connection.close();
    if (open.delete(connection)) dial(address, user, converse);
  };
  const connection = new Connection(address, {
    onFailure: redial,
    onReply(frame) {
      if (logins.length > 0) return connection.send(logins.shift()!);
      if (dueCount > 0) tally.amount += conversation.hear(frame);
      if (--dueCount > 0) return;
      const burst = conversation.next();
      if (burst === undefined) return redial();
      dueCount = burst.count;
      connection.send(burst.frames);
    },
  });
  open.add(connection);
  connection.send(logins.shift()!);
}

await loadCodecs();
answerOrders(({ start, isMark }: LoudOrder): Promise<LoudFigures> => {
  const perSecond = (1000 * tally.amount) / (performance.now() - tally.sinceMs);
  tally = { amount: 0, sinceMs: performance.now() };
  if (isMark) return Promise.resolve({ perSecond });
  for (const connection of open) connection.close();
  open.clear();
  for (const [partition, address] of start?.leaders.entries() ?? []) {
    const { flood, topic, user } = start!;
    for (let count = 0; count < FLOODS[flood].connectionsPerPartition; count++)
      dial(address, user, () => FLOODS[flood].converse({ topic, partition }));
  }
  return Promise.resolve({ perSecond });
});
