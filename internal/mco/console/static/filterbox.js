// Completion for an input inside an element with data-complete="ADDRESS". The server reads the text,
// and answers with suggestions, an error or a summary.

const boxOf = (target) => target.matches?.('[role=combobox]') ? target.closest('[data-complete]') : null;
const inputOf = (box) => box.querySelector('[role=combobox]');
const panelOf = (box) => box.querySelector('.completions');
const optionsOf = (box) => [...panelOf(box).querySelectorAll('li')];

function make(name, text, className = '') {
  return Object.assign(document.createElement(name), { textContent: text, className });
}

function setOpen(box, open) {
  panelOf(box).hidden = !open;
  inputOf(box).ariaExpanded = open;
  highlight(box, -1);
}

function highlight(box, index) {
  box.active = index;
  inputOf(box).removeAttribute('aria-activedescendant');
  optionsOf(box).forEach((option, i) => {
    option.ariaSelected = i === index;
    if (i !== index) return;
    inputOf(box).setAttribute('aria-activedescendant', option.id);
    option.scrollIntoView({ block: 'nearest' });
  });
}

const errorText = (error) => `column ${[...error.Before].length + 1}: ${error.Message}`;

// markError underlines the word in error, in a transparent copy of the text that lies over the input.
function markError(box, error) {
  const marks = box.querySelector('.filterbox-marks');
  if (!marks) return;
  marks.replaceChildren(...error ? [error.Before, make('u', error.At || ' '), error.After + ' '] : []);
  marks.scrollLeft = inputOf(box).scrollLeft;
  inputOf(box).ariaInvalid = Boolean(error);
  box.querySelector(':scope > .error').textContent = error ? errorText(error) : '';
}

function show(box, { suggestions, error, summary }) {
  const [status, list] = panelOf(box).children;
  suggestions ??= [];
  // While there are ways to go on, an unfinished filter is not yet a mistake.
  const unfinished = suggestions.length > 0 && (error ? !error.After.trim() : summary?.startsWith('Matches no'));
  box.error = error;
  markError(box, unfinished ? null : error);
  status.className = error ? 'error' : '';
  status.textContent = unfinished ? '' : error ? errorText(error) : summary ?? '';
  list.replaceChildren(...suggestions.map((suggestion, i) => {
    const option = Object.assign(make('li', ''), { id: `${list.id}-${i}`, role: 'option', suggestion });
    const { label, kind, nodes } = suggestion;
    const note = nodes ? `${nodes.toLocaleString('en')} ${nodes === 1 ? 'node' : 'nodes'}` : kind;
    option.append(make('span', label || '""', 'mono truncate'), make('small', note));
    return option;
  }));
  setOpen(box, suggestions.length > 0 || status.textContent !== '');
}

// stopAssisting closes the list, and drops any answer that is still to come.
function stopAssisting(box) {
  clearTimeout(box.timer);
  box.pending?.abort();
  setOpen(box, false);
}

async function assist(box) {
  const input = inputOf(box);
  box.pending?.abort();
  const { signal } = box.pending = new AbortController();
  const text = input.value;
  const cursor = input.selectionStart;
  const query = new URLSearchParams({ q: text, before: text.slice(0, cursor) });
  try {
    const answer = await (await muster.request(`${box.dataset.complete}?${query}`, { signal })).json();
    if (input.value !== text || input !== document.activeElement) return;
    box.completed = { text, cursor };
    show(box, answer);
  } catch {
    // Typing works without suggestions, and the page says if the console has gone.
  }
}

function accept(box, option) {
  const input = inputOf(box);
  const { text, cursor } = box.completed;
  const start = option.suggestion.text;
  const submits = box.hasAttribute('data-submit');
  input.value = submits ? start : start + text.slice(cursor).replace(/^[\w.:-]*/, '');
  input.setSelectionRange(start.length, start.length);
  setOpen(box, false);
  if (submits) input.form.requestSubmit();
  else input.dispatchEvent(new Event('input', { bubbles: true }));
}

document.addEventListener('input', (event) => {
  const box = boxOf(event.target);
  if (!box) return;
  box.error = null;
  markError(box, null);
  highlight(box, -1);
  clearTimeout(box.timer);
  box.timer = setTimeout(() => assist(box), 60);
});

document.addEventListener('keydown', (event) => {
  const box = boxOf(event.target);
  if (!box || event.isComposing) return;
  const open = !panelOf(box).hidden;
  const current = open && box.completed?.text === event.target.value;
  const options = current ? optionsOf(box) : [];
  const inWord = /\S$/.test(event.target.value.slice(0, event.target.selectionStart));
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && options.length === 0) {
    assist(box);
  } else if (step) {
    highlight(box, (Math.max(box.active, step > 0 ? -1 : 0) + step + options.length) % options.length);
  } else if (event.key === 'Enter' && options[box.active]) {
    accept(box, options[box.active]);
  } else if (event.key === 'Tab' && !event.shiftKey && options.length > 0 && (box.active >= 0 || inWord)) {
    accept(box, options[Math.max(box.active, 0)]);
  } else if (event.key === 'Escape' && open) {
    stopAssisting(box);
  } else {
    if (event.key === 'Enter') stopAssisting(box);
    return;
  }
  event.preventDefault();
});

// The input keeps the focus when a suggestion is clicked.
document.addEventListener('mousedown', (event) => {
  const panel = event.target.closest('.completions');
  if (!panel) return;
  event.preventDefault();
  const option = event.target.closest('li');
  const box = panel.closest('[data-complete]');
  if (option && box.completed.text === inputOf(box).value) accept(box, option);
});

document.addEventListener('click', (event) => {
  const box = boxOf(event.target);
  if (box) assist(box);
});

document.addEventListener('focusout', (event) => {
  const box = boxOf(event.target);
  if (!box) return;
  stopAssisting(box);
  if (box.error && box.completed.text === event.target.value) markError(box, box.error);
});

document.addEventListener('scroll', (event) => {
  const marks = boxOf(event.target)?.querySelector('.filterbox-marks');
  if (marks) marks.scrollLeft = event.target.scrollLeft;
}, true);
