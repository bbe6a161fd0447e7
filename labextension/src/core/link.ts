/** Questions to the kernel that made an output. See asc_notebook/live/. */
import { type SentColumn, sentTable, type Table } from './columns';

export interface Channel {
  send(message: object): void;
  close(): void;
}

/** What the page around a card provides. A page without a kernel provides nothing. */
export interface Host {
  /** Opens a channel to the kernel. Returns null while there is no kernel. */
  connect(
    link: string,
    receive: (message: unknown, buffers: Uint8Array[]) => void,
    closed: () => void
  ): Channel | null;
  /** Shows an ipywidget, and returns the function that takes it down. */
  showWidget(modelId: string, target: HTMLElement): Promise<() => void>;
}

interface Message {
  id?: number;
  event?: LinkEvent;
  gone?: boolean;
  error?: string;
  result?: object;
  tables?: Record<string, Record<string, SentColumn>>;
}

export type Answer<Result> = Result & { tables: Record<string, Table> };
/** `status` is about the link itself; the other events are about the kernel's drill-down. */
export type LinkEvent = 'status' | 'changed' | 'reveal' | 'closed';
export type Status = 'unknown' | 'live' | 'waiting' | 'snapshot';

// The kernel may answer nothing while it runs a cell.
const PATIENCE_MS = 600;

/** A link connects at the first question, so an untouched output costs the kernel nothing. */
export class Link {
  status: Status = 'unknown';
  error = '';
  private channel: Channel | null = null;
  private isGone = false;
  private lastId = 0;
  private timer = 0;
  private readonly waiting = new Map<number, (answer: Answer<object> | null) => void>();
  private readonly listeners: ((event: LinkEvent) => void)[] = [];

  constructor(
    private readonly name: string | null,
    private readonly host: Host | null
  ) {}

  /** In an exported report, no kernel will ever answer. */
  get isReport(): boolean {
    return this.host === null;
  }

  /** Sends a request. The answer is null if no kernel can give one. */
  ask<Result = object>(request: string, args: object = {}): Promise<Answer<Result> | null> {
    if (!this.channel && !this.isGone && this.name) {
      const receive = (message: unknown, buffers: Uint8Array[]): void => {
        this.receive(message as Message, buffers);
      };
      this.channel = this.host?.connect(this.name, receive, this.close.bind(this)) ?? null;
    }
    const { channel } = this;
    if (!channel) {
      this.setStatus('snapshot');
      return Promise.resolve(null);
    }
    this.timer ||= window.setTimeout(this.setStatus.bind(this, 'waiting'), PATIENCE_MS);
    return new Promise(resolve => {
      this.waiting.set(++this.lastId, resolve as (answer: Answer<object> | null) => void);
      channel.send({ id: this.lastId, request, args });
    });
  }

  listen(listener: (event: LinkEvent) => void): void {
    this.listeners.push(listener);
  }

  /** Closes the link for good, since a kernel that has lost a profile never gets it back. */
  close(): void {
    const { channel } = this;
    this.channel = null;
    this.isGone = true;
    channel?.close();
    this.waiting.forEach(resolve => resolve(null));
    this.waiting.clear();
    this.setStatus('snapshot');
  }

  private receive(message: Message, buffers: Uint8Array[]): void {
    if (message.event) {
      this.tell(message.event);
    } else if (message.gone) {
      this.close();
    } else if (message.id !== undefined) {
      const tables = Object.entries(message.tables ?? {}).map(
        ([name, table]) => [name, sentTable(table, buffers)] as const
      );
      const answer = { ...message.result, tables: Object.fromEntries(tables) };
      this.waiting.get(message.id)?.(message.error ? null : answer);
      this.waiting.delete(message.id);
      this.error = message.error ?? '';
      this.setStatus('live');
    }
  }

  private setStatus(status: Status): void {
    window.clearTimeout(this.timer);
    this.timer = 0;
    this.status = status;
    this.tell('status');
  }

  private tell(event: LinkEvent): void {
    this.listeners.forEach(listener => listener(event));
  }
}
