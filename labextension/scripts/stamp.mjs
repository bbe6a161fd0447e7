// The built extension is committed so that users need no Node. Builds differ from folder to
// folder, so a hash of the sources is what tells whether the committed one is current.
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import process from 'node:process';

const STAMP = 'prebuilt/sources.sha256';
const SOURCES = ['package.json', 'package-lock.json', 'tsconfig.json', 'schema', 'scripts', 'src', 'style'];

function files(path) {
  return statSync(path).isDirectory()
    ? readdirSync(path).sort().flatMap(name => files(`${path}/${name}`))
    : [path];
}

const hash = createHash('sha256');
for (const file of SOURCES.flatMap(files)) {
  hash.update(`${file}\0`).update(readFileSync(file));
}
const current = `${hash.digest('hex')}\n`;

if (process.argv[2] === 'clean') {
  // tsc leaves the output of deleted sources behind.
  rmSync('lib', { recursive: true, force: true });
} else if (process.argv[2] === 'write') {
  writeFileSync(STAMP, current);
} else if (!existsSync(STAMP) || readFileSync(STAMP, 'utf8') !== current) {
  process.stderr.write('labextension/prebuilt is stale. Run `make extension` and commit it.\n');
  process.exit(1);
}
