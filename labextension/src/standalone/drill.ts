/** The script beside `explore()`, which keeps its keys from a notebook that lacks our extension. */
import { guardDrillDowns } from '../keyboard/keys';

guardDrillDowns();
