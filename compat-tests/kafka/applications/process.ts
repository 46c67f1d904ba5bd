import { onTestFailed, onTestFinished } from 'vitest';
import { type Child, makeScratchDir, removeDir } from '../../../scripts/cluster/index.js';

/** Ends an application with the test, and shows its output if the test fails. */
export function supervised(child: Child): Child {
  onTestFailed(() => console.error(`The application last printed:\n${child.tail(60)}`));
  onTestFinished(async () => {
    await child.end('SIGKILL');
  });
  return child;
}

/** An empty directory that lasts as long as the test. */
export async function testDir(label: string): Promise<string> {
  const directory = await makeScratchDir(label);
  onTestFinished(() => removeDir(directory));
  return directory;
}
