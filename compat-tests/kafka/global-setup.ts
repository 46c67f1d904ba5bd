import { ensureConnect } from '../../scripts/tools/kafka.js';
import { compilePrograms } from './java.js';

/** Java and the jars are downloaded here, where that counts against no test's time. */
export default async function setUp(): Promise<void> {
  await compilePrograms();
  await ensureConnect();
}
