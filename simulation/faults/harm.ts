// Faults that destroy stored data, and the rule that keeps them within what the contract tolerates.
import { NO_REPLICA, voterSets } from '../../src/replication/assignment.js';
import type { Cluster } from '../cluster.js';
import type { Drive } from '../fakes/drive.js';
import type { Machine } from '../machine.js';

/** Damage to the journal's very last write cannot be told from a write that never finished. */
const SPARED_JOURNAL_WRITES = 3;

export class Harm {
  private readonly destroyedIds = new Set([NO_REPLICA]);
  /** Damage may lie unnoticed for the rest of the run, so no other machine is harmed until this one is wiped. */
  private damaged: Machine | undefined;

  constructor(private readonly cluster: Cluster) {}

  /** The machine that may lose data now, which is `wanted` unless another has damage. */
  victim(wanted: Machine): Machine | undefined {
    const isWhole = this.cluster.allPartitions().every(({ assignment }) => {
      const voters = voterSets(assignment).flat();
      return voters.length > 0 && voters.every(({ replicaId }) => !this.destroyedIds.has(replicaId));
    });
    return isWhole && this.cluster.store !== undefined ? (this.damaged ?? wanted) : undefined;
  }

  wipe(machine: Machine): void {
    machine.kill();
    machine.note('is wiped');
    machine.drive.wipe();
    for (const replicaId of machine.replicaIds) this.destroyedIds.add(replicaId);
    this.damaged = undefined;
  }

  /** Under a running node, which finds out when it next reads the file. */
  damageSegment(machine: Machine): void {
    // Packs are few and short-lived, so an even choice would seldom hit one.
    const isPack = (path: string): boolean => path.endsWith('.pack');
    const { names, world } = machine.drive;
    const aimsAtPack = [...names.files.keys()].some(isPack) && world.dice.chance(0.5);
    this.damage(machine, aimsAtPack ? isPack : (path) => path.startsWith('segments/'));
  }

  /** One copy of the checkpoint or of the identity. */
  damageSealedFile(machine: Machine): void {
    const { drive } = machine;
    const path = drive.world.dice.pick(['checkpoint', 'identity']);
    const [first, second] = [path, `${path}.copy`].map((copy) => drive.names.files.get(copy)?.content());
    if (first === undefined || second?.equals(first) !== true) return;
    const copy = drive.world.dice.pick([path, `${path}.copy`]);
    this.damage(machine, (other) => other === copy);
  }

  /** On a machine that is down, so that the next start replays it. */
  damageJournal(machine: Machine): void {
    const { drive } = machine;
    const journal = [...drive.names.files].filter(([path]) => path.startsWith('journal/'));
    const writes = drive.writes.filter(({ inode }) => journal.some(([, other]) => other === inode));
    const spared = writes.slice(-SPARED_JOURNAL_WRITES);
    const write = drive.world.dice.pick(writes.slice(-20, -SPARED_JOURNAL_WRITES));
    if (
      write === undefined ||
      spared.some(({ inode, position }) => inode === write.inode && position <= write.position)
    )
      return;
    machine.note(`has a bit flipped in its journal, at ${write.position}`);
    write.inode.flipBit(write.position + drive.world.dice.integer(0, 200), drive.world.dice.integer(0, 7));
    this.markDamaged(machine);
  }

  private damage(machine: Machine, accepts: (path: string) => boolean): void {
    const { drive } = machine;
    const path = drive.world.dice.pick([...drive.names.files.keys()].filter(accepts));
    if (path === undefined) return;
    if (path.endsWith('.pack')) drive.world.reach('a pack was damaged');
    machine.note(`has ${damageFile(drive, path)}`);
    this.markDamaged(machine);
  }

  private markDamaged(machine: Machine): void {
    machine.isDamaged = true;
    this.damaged = machine;
  }
}

/** Flips a bit, cuts the file short or loses it, and says which. */
export function damageFile(drive: Drive, path: string): string {
  const { dice } = drive.world;
  const inode = drive.names.files.get(path)!;
  const roll = dice.fraction();
  // Most of a small file is padding, so the start of a block is the likelier target.
  const anywhere = dice.integer(0, Math.max(0, inode.sizeBytes - 1));
  const position = dice.chance(0.3) ? anywhere : anywhere - (anywhere % 4096) + ((anywhere % 4096) % 160);
  if (roll < 0.15 || inode.sizeBytes === 0) {
    drive.loseFile(path);
    return `${path} lost`;
  }
  if (roll < 0.3) {
    inode.cutTo(position);
    return `${path} cut at ${position}`;
  }
  inode.flipBit(position, dice.integer(0, 7));
  return `a bit flipped at ${position} of ${path}`;
}
