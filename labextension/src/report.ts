/** The entry point of an exported HTML report: the card alone, with no kernel. */
import { Card } from './card';
import type { Payload } from './core/payload';

const payload = JSON.parse(document.getElementById('payload')?.textContent ?? '') as Payload;
document.getElementById('report')?.replaceChildren(new Card(payload).node);
