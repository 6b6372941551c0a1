// The answers: a button with a key for each, or a search among many classes.

import { byId, element, folded, isolated, thousands } from "./view.js";

const MOST_MATCHES = 200; // nobody scrolls further rather than type another letter
const ONE_COLUMN = 7; // more buttons than these stand in two columns

export const hasKeyboard = () => matchMedia("(any-hover: hover), (pointer: none)").matches; // a phone's would cover the row

export class Picker {
  nouns = ["class", "classes"];

  /** `choose` is called with the chosen one of the choices. */
  constructor(choose) {
    this.choose = choose;
    this.matches = [];
    this.active = -1;
    byId("search").addEventListener("input", () => this.list());
    byId("search").addEventListener("keydown", (event) => this.onSearchKey(event));
  }

  offer(choices) {
    this.choices = choices.map((choice, place) => ({ ...choice, place, folded: folded(choice.text) }));
    this.classes = this.choices.filter((choice) => choice.is_class);
    this.searches = this.classes.some((choice) => !choice.key);
    const buttons = (isClass) => this.choices.filter((one) => one.key && one.is_class === isClass).map((one) => this.button(one));
    byId("classes").replaceChildren(...buttons(true));
    byId("others").replaceChildren(...buttons(false));
    byId("classes").classList.toggle("many", this.classes.length > ONE_COLUMN);
    byId("finder").hidden = !this.searches;
    byId("search").placeholder = `Type to search ${thousands(this.classes.length)} ${this.nouns[1]}`;
    this.reset(this.draft);
  }

  textOf(answer) {
    return this.choices.find((choice) => choice.answer === answer)?.text ?? answer;
  }

  get hint() {
    return hasKeyboard() ? "Choose with ↑ and ↓, and answer with Enter." : "";
  }

  withKey(key) {
    return this.choices.find((choice) => choice.key === key.toLowerCase());
  }

  /** Starts afresh for a new row. */
  reset() {
    this.clear();
  }

  clear() {
    byId("search").value = "";
    if (this.searches) this.list();
  }

  /** Puts the focus where the next key will answer. */
  focus() {
    byId(this.searches && hasKeyboard() ? "search" : "row-name").focus({ preventScroll: true });
  }

  button(choice) {
    const key = element("kbd", choice.key);
    key.ariaHidden = "true";
    const button = element("button", key, isolated(choice.text));
    button.type = "button";
    button.title = choice.meaning;
    button.ariaKeyShortcuts = choice.key;
    this.chooseOnClick(button, choice);
    return button;
  }

  chooseOnClick(target, choice) {
    target.addEventListener("click", (event) => {
      const isDoubleClick = event.detail > 1;
      if (!isDoubleClick) this.choose(choice);
    });
  }

  /** The classes that hold every typed word, the closest first. */
  found(typed) {
    const query = folded(typed);
    const words = query.split(/\s+/);
    const tests = [(one) => one.text === typed, (one) => one.folded === query, (one) => one.folded.startsWith(query)];
    const holding = this.classes.filter((one) => words.every((word) => one.folded.includes(word)));
    return [...new Set([...tests.flatMap((test) => holding.filter(test)), ...holding])];
  }

  list() {
    const typed = byId("search").value.trim();
    const found = this.found(typed);
    this.matches = found.slice(0, MOST_MATCHES);
    byId("matches").replaceChildren(...this.matches.map((choice) => this.option(choice)));
    byId("matches").scrollTop = 0;
    let hint = this.hint;
    if (found.length === 0) hint = `No ${this.nouns[0]} has that in its name.`;
    if (found.length > MOST_MATCHES) hint = `The first ${MOST_MATCHES} of ${thousands(found.length)}. Type to narrow them.`;
    byId("match-count").textContent = hint;
    this.activate(typed && found.length ? 0 : -1); // Enter alone must not answer
  }

  option(choice) {
    const option = element("li", isolated(choice.text));
    if (choice.meaning) option.append(element("small", isolated(choice.meaning)));
    option.id = `class-${choice.place}`;
    option.role = "option";
    this.chooseOnClick(option, choice);
    return option;
  }

  activate(at) {
    this.active = at;
    const options = [...byId("matches").children];
    options.forEach((option, place) => (option.ariaSelected = String(place === at)));
    byId("search").setAttribute("aria-activedescendant", options[at]?.id ?? "");
    options[at]?.scrollIntoView({ block: "nearest" });
  }

  onSearchKey(event) {
    if (event.isComposing) return;
    if (event.key === "ArrowDown") this.activate(Math.min(this.active + 1, this.matches.length - 1));
    else if (event.key === "ArrowUp") this.activate(Math.max(this.active - 1, -1));
    else if (event.key === "Escape") this.clear();
    else if (event.key === "Enter" && this.active >= 0 && !event.repeat) this.choose(this.matches[this.active]);
    else return;
    event.preventDefault();
  }
}
