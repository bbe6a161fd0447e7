/**
 * Text for people, as in asc_notebook/common/messages.py. Cards in two languages can share a page,
 * so there is no current language: each card hands its own `Words` down.
 *
 * `make catalog` finds the messages by these functions' names, and writes zh-CN.json.
 */
import { formatCount } from './units';
import CHINESE from './zh-CN.json';

/** What fills a message's `{name}`. With `{name:,}`, a number's digits are grouped. */
type Values = Record<string, string | number | undefined>;

export interface Words {
  /** The language as HTML's `lang` names it, which decides the shapes of Chinese characters. */
  tag: string;
  tr: (text: string, values?: Values) => string;
  /** For words that mean something else in another place. */
  trIn: (context: string, text: string, values?: Values) => string;
  /** Chooses between two whole messages by a count, which fills `{count}`. */
  trCount: (one: string, many: string, count: number, values?: Values) => string;
  /** A number with its noun, such as `3 steps`. */
  counted: (count: number, one: string, many: string) => string;
  /** A row's name as it is displayed, like `shown_name` in row_words.py. */
  shownName: (name: string) => string;
}

const WIDE = /[\u2e80-\u9fff\uff00-\uff60]/g;
// These marks are as wide as a character, and so bring their own space.
const WIDE_END = /[。！？：；，）]$/;
// How the name of a pause between operators begins. Its code may follow.
const PAUSE = /^Python at (.+?:\d+)/;

function filled(text: string, values: Values = {}): string {
  return text.replace(/\{(\w+)(:,)?\}/g, (_, name: string, isGrouped?: string) =>
    isGrouped ? formatCount(Number(values[name])) : String(values[name])
  );
}

/** Any language but `zh` is English, as is an output of 0.1.0, which names none. */
export function wordsIn(language?: string, rowWords: Record<string, string> = {}): Words {
  const known: Record<string, string | undefined> = language === 'zh' ? CHINESE : {};
  const form = (one: string, many: string, count: number): string =>
    known[one] ?? (count === 1 ? one : many);
  const tr: Words['tr'] = (text, values) => filled(known[text] ?? text, values);
  const rows = new Map(Object.entries(rowWords));
  return {
    tag: language === 'zh' ? 'zh-CN' : 'en',
    tr,
    trIn: (context, text, values) => filled(known[`${context}\u0004${text}`] ?? text, values),
    trCount: (one, many, count, values) => filled(form(one, many, count), { count, ...values }),
    counted: (count, one, many) => `${formatCount(count)} ${form(one, many, count)}`,
    shownName: name =>
      rows.get(name) ??
      name.replace(PAUSE, (_, place: string) => tr('Python at {place}', { place }))
  };
}

/** The language of JupyterLab's commands: the one asked for, or else Chinese if anything is. */
export function chosenLanguage(asked: string, ...locales: string[]): string {
  return asked || (locales.some(locale => /^zh(?![a-z])/i.test(locale)) ? 'zh' : 'en');
}

/** A sentence that more will follow. */
export function spaced(text: string): string {
  return !text || WIDE_END.test(text) ? text : `${text} `;
}

/** Joins whole sentences, and leaves out those that are absent. */
export function sentences(...texts: (string | false | undefined)[]): string {
  return texts.reduce<string>((all, text) => (text ? spaced(all) + text : all), '');
}

/** How many Latin letters would take the same room. */
export function lettersIn(text: string): number {
  return text.length + (text.match(WIDE)?.length ?? 0);
}
