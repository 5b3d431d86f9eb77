// The shell's script: signing in, navigation, live regions, forms and dialogs.
//
//   <a href="/nodes">                  loads the page in place; with download, saves it as a file
//   <div id="x" data-live="nodes jobs"> is updated when a topic changes, from data-src or else from
//                                      the element with its id in the page; data-every="MS" slows it
//   <form method="get">                goes to its address; with data-auto, as one types
//   <form method="post" action="...">  runs an action; a button may have formaction. data-confirm="TEXT"
//                                      on the form or the button asks first
//   <form method="post" data-target="ID"> posts to a fragment and shows it in that element; so does a
//                                      button with formaction and data-target
//   data-dialog="ID", data-dialog-src="/fragment", data-close, data-copy="TEXT", data-refresh
//   data-href on a row                 makes all of it a link
//   data-search on an input            gets the focus on /
//   data-keep                          an update leaves this element as it is
//
// Screens' scripts use window.muster, delegate their events from document, and can listen there for
// muster:load, which bubbles from each element that was loaded or updated.

const byID = (id) => document.getElementById(id);
const here = () => location.pathname + location.search;
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

// request is fetch with the session's secret.
async function request(address, options = {}) {
  if (new URL(address, location.href).origin !== location.origin) throw new Error('not an address of the console');
  const secret = localStorage.secret;
  const response = secret && await fetch(address, {
    ...options, headers: { ...options.headers, Authorization: 'Bearer ' + secret },
  });
  if (!response || response.status === 401) {
    if (localStorage.secret === secret) showSignedOut();
    throw new DOMException('signed out', 'AbortError');
  }
  return response;
}

function showSignedOut() {
  localStorage.removeItem('secret');
  byID('gone').hidden = true;
  byID('status').replaceChildren();
  byID('main').replaceChildren(byID('signed-out').content.cloneNode(true));
}

// fetchView parses only what a template made. Any site can link to a download, which has nodes' raw text.
async function fetchView(address, options) {
  const isView = (response) => response.headers.has('Muster-Event');
  let response = await request(address, options);
  if (!isView(response) && (response.ok || response.status === 404)) {
    await response.body?.cancel();
    response = await request('/not-a-page', { signal: options?.signal });
  }
  const text = await response.text();
  if (!isView(response)) throw new Error(text);
  const template = document.createElement('template');
  template.innerHTML = text;
  const header = (name) => response.headers.get('Muster-' + name);
  return {
    content: template.content, event: Number(header('Event')), problem: header('Problem'),
    redirect: header('Redirect'), title: decodeURIComponent(header('Title') ?? ''),
  };
}

// Updating in place

// morph makes an element equal to a fresh one, and keeps the nodes that stay, with their focus,
// selection, scroll position, typed text and open state.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute('data-keep') && fresh.hasAttribute('data-keep')) return;
  // A key stays with its form until it has been answered, so that a second try is known as one.
  if (old.name === 'once' && fresh.name === 'once' && old.sent) return;
  const kept = (name) => name === 'aria-busy' || (name === 'open' && old.matches('details, dialog'));
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !kept(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value || kept(name)) continue;
    old.setAttribute(name, value);
    if (name === 'value' && old.matches('input') && old !== document.activeElement) old.value = value;
  }
  morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const key = (node) => node.getAttribute?.('id') ?? '';
  const keyed = new Map([...old.children].filter(key).map((child) => [key(child), child]));
  const wanted = new Set([...fresh.children].map(key));
  let next = old.firstChild;
  const dropNext = () => {
    const gone = next;
    next = next.nextSibling;
    if (!gone.isFormError) gone.remove();
  };
  for (const child of [...fresh.childNodes]) {
    while (next && (next.isFormError || (key(next) && !wanted.has(key(next))))) dropNext();
    let match = key(child) ? keyed.get(key(child)) : next && !key(next) && next;
    keyed.delete(key(child));
    if (match && match.nodeName !== child.nodeName) {
      if (match === next) dropNext();
      match = null;
    }
    if (match && match === next) next = next.nextSibling;
    else if (match && old.moveBefore && old.isConnected) old.moveBefore(match, next);
    else old.insertBefore(match || child, next);
    if (match) morph(match, child);
  }
  while (next) dropNext();
}

// loaded notes which event an element's content is as new as, and tells the screens' scripts.
function loaded(element, event) {
  for (const region of [element, ...element.querySelectorAll('[data-live]')]) region.event = event;
  showTimes(element);
  element.dispatchEvent(new CustomEvent('muster:load', { bubbles: true }));
  updateRegions();
}

// load shows a fragment as an element's content. Of overlapping loads, the last one wins.
async function load(element, address, options) {
  const turn = element.turn = (element.turn ?? 0) + 1;
  const view = await fetchView(address, options);
  if (turn !== element.turn) return;
  if (view.redirect) return navigate(view.redirect);
  showTimes(view.content);
  morphChildren(element, view.content);
  loaded(element, view.event);
}

function showTimes(root) {
  for (const time of root.querySelectorAll('time[data-ago]')) {
    const then = new Date(time.dateTime);
    const seconds = Math.abs(Date.now() - then) / 1000;
    const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([size]) => seconds >= size) ?? [];
    const amount = `${Math.floor(seconds / size)} ${unit}`;
    const future = then > Date.now() + 5000;
    const text = !size ? (future ? 'within a minute' : 'just now') : future ? `in ${amount}` : `${amount} ago`;
    if (time.textContent !== text) time.textContent = text;
    time.title ||= then.toLocaleString();
  }
}

// Navigation

let navigation = null; // The controller of the page that is loading.
let shown = ''; // The address of the page that is shown.
let pageTurn = 0;

function navigate(address, { replace = false } = {}) {
  const url = new URL(address, location.href);
  history.replaceState({ scroll: scrollY }, '');
  history[replace || url.href === location.href ? 'replaceState' : 'pushState']({}, '', url);
  return showPage();
}

// showPage loads the page of the address bar. Within one path it updates in place, unless fresh is set.
async function showPage({ fresh = false, scroll } = {}) {
  navigation?.abort();
  const controller = navigation = new AbortController();
  const main = byID('main');
  const address = here();
  pageTurn++;
  markSection();
  document.body.classList.add('loading');
  try {
    const view = await fetchView(address, { signal: controller.signal });
    if (view.redirect) return await navigate(view.redirect, { replace: true });
    const samePath = shown.split('?')[0] === location.pathname && !fresh;
    const page = (text) => new URLSearchParams(text.split('?')[1]).get('page');
    if (page(shown) !== page(address)) scroll ??= 0;
    showTimes(view.content);
    if (samePath) {
      morphChildren(main, view.content);
    } else {
      byID('dialog').close();
      main.replaceChildren(view.content);
      (main.querySelector('[autofocus]') ?? (shown ? main : null))?.focus({ preventScroll: true });
      scroll ??= 0;
    }
    if (scroll !== undefined) scrollTo(0, scroll);
    shown = main.dataset.address = address;
    document.title = view.title === 'Muster' ? view.title : `${view.title} · Muster`;
    main.problem = view.problem;
    main.failed = false;
    navigation = null;
    loaded(main, view.event);
  } catch (error) {
    if (error.name !== 'AbortError') main.failed = true;
    report(error);
  } finally {
    if (navigation === controller) navigation = null;
    if (!navigation) document.body.classList.remove('loading');
  }
}

function markSection() {
  const section = '/' + location.pathname.split('/')[1];
  for (const link of byID('nav').children) {
    link.ariaCurrent = link.pathname === section || link.dataset.also === section ? 'page' : null;
  }
}

function report(error) {
  if (error.name === 'AbortError') return;
  toast(error instanceof TypeError ? 'The console does not answer.' : error.message, 'failed');
}

async function download(address, name) {
  const response = await request(address);
  if (!response.ok || response.headers.has('Muster-Problem')) throw new Error(await response.text());
  const link = document.createElement('a');
  link.href = URL.createObjectURL(await response.blob());
  link.download = name || /filename="?([^";]+)/.exec(response.headers.get('Content-Disposition'))?.[1] || 'download';
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// Live regions

const changes = new Map(); // The number of each topic's last change.
const retryPause = 2000;
let lastEvent = 0;
const updating = new Set(); // The addresses that are being fetched, or that pause after it.

const changedAfter = (event, topics) => [...topics, '*'].some((topic) => (changes.get(topic) ?? 0) > (event ?? 0));

function updateRegions() {
  const main = byID('main');
  if (document.hidden || !localStorage.secret) return;
  if (main.problem && !navigation && changedAfter(main.event, ['link'])) {
    main.problem = null;
    showPage();
  }
  const stale = new Map();
  for (const region of document.querySelectorAll('[data-live]')) {
    if ((navigation && main.contains(region)) || !changedAfter(region.event, region.dataset.live.split(' '))) continue;
    const address = region.dataset.src ?? here();
    stale.set(address, [...stale.get(address) ?? [], region]);
  }
  for (const [address, regions] of stale) {
    if (!updating.has(address)) updateFrom(address, regions);
  }
}

async function updateFrom(address, regions) {
  updating.add(address);
  const turn = pageTurn;
  const began = performance.now();
  let pause = Math.min(...regions.map((region) => Number(region.dataset.every ?? 200)));
  try {
    const view = await fetchView(address);
    showTimes(view.content);
    for (const region of regions) {
      if (!region.isConnected || (turn !== pageTurn && byID('main').contains(region))) continue;
      if ((region.dataset.src ?? here()) !== address) continue;
      const fresh = view.content.getElementById(region.id);
      if (fresh) morph(region, fresh);
      else if (region.dataset.src && !view.problem) morphChildren(region, view.content.cloneNode(true));
      else if (!region.dataset.src && view.problem !== 'lost') showPage();
      if (view.problem !== 'lost') loaded(region, view.event); // Otherwise it keeps what it has, and tries again.
    }
    if (view.problem === 'lost') pause = retryPause;
    pause = Math.max(pause, Math.min(performance.now() - began, 2000));
  } catch {
    pause = retryPause;
  }
  await sleep(pause);
  updating.delete(address);
  updateRegions();
}

// A browser allows six connections to a host. So one tab holds a lock and reads the stream, and
// passes each event to the others. When it closes, the next tab resumes from its last event.
const tabs = new BroadcastChannel('events');

function receive({ secret, id, topics, gone }) {
  if (secret !== localStorage.secret) return;
  byID('gone').hidden = !gone;
  if (gone) return;
  if (byID('main').failed && !navigation) showPage();
  lastEvent = Math.max(lastEvent, id);
  for (const [topic, number] of Object.entries(topics)) changes.set(topic, Math.max(number, changes.get(topic) ?? 0));
  updateRegions();
}

async function readStream() {
  const secret = localStorage.secret;
  const announce = (message) => {
    tabs.postMessage({ secret, ...message });
    receive({ secret, ...message });
  };
  for (let failures = 0; localStorage.secret === secret; failures++) {
    const silence = new AbortController();
    let timer;
    const expectEvent = () => {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), 25000);
    };
    try {
      expectEvent();
      const response = await request('/events', { headers: { 'Last-Event-ID': lastEvent }, signal: silence.signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let text = '', chunk; !(chunk = await reader.read()).done;) {
        expectEvent();
        const events = (text + chunk.value).split('\n\n');
        text = events.pop();
        for (const event of events) {
          const [, id, data] = /^id: (\d+)\ndata: (.*)$/s.exec(event);
          failures = 0;
          announce({ id: Number(id), topics: JSON.parse(data) });
        }
      }
    } catch {
      // The stream is opened again below.
    }
    clearTimeout(timer);
    if (failures > 0) announce({ gone: true });
    await sleep(Math.min(250 * (failures + 1), 2000));
  }
}

// Forms, dialogs and toasts

function element(name, className, ...children) {
  const made = document.createElement(name);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function toast(text, kind = 'ok') {
  const made = element('div', 'toast', element('span', 'dot ' + kind), text);
  byID('toasts').append(made);
  setTimeout(() => made.remove(), kind === 'ok' ? 4000 : 9000);
}

function showDialog(content) {
  const dialog = byID('dialog');
  dialog.replaceChildren(content);
  dialog.ariaLabel = dialog.querySelector('h2')?.textContent;
  if (!dialog.open) dialog.showModal();
  loaded(dialog, lastEvent);
}

function confirmFirst(question, label) {
  const cancel = element('button', 'button', 'Cancel');
  const agree = element('button', 'button primary', label || 'Confirm');
  agree.dataset.confirmed = '';
  const dialog = element('dialog', '', element('header', '', element('h2', '', question)), element('footer', '', cancel, agree));
  dialog.ariaLabel = question;
  cancel.onclick = () => dialog.close();
  agree.onclick = () => dialog.close('yes');
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener('close', () => {
    dialog.remove();
    resolve(dialog.returnValue === 'yes');
  }));
}

function showFormError(form, text) {
  form.errorNotice?.remove();
  if (!text) return;
  if (!form.isConnected || !form.querySelector('.field, .body, footer')) return toast(text, 'failed');
  const notice = form.errorNotice = element('div', 'notice danger form-error', text);
  notice.role = 'alert';
  notice.isFormError = true;
  form.insertBefore(notice, form.querySelector(':scope > footer, :scope > .actions'));
  notice.scrollIntoView({ block: 'nearest' });
}

// act posts a form to an action. If no answer comes, the form keeps its key, so trying again is safe.
async function act(form, address, body) {
  const key = form.querySelector('[name=once]') ?? {};
  key.sent = true;
  showFormError(form, '');
  const response = await request(address, { method: 'POST', body });
  const reply = await response.json();
  key.sent = false;
  if (reply.key) key.value = reply.key;
  if (reply.error) return showFormError(form, reply.error);
  if (reply.toast) toast(reply.toast);
  if (reply.dialog) {
    const template = document.createElement('template');
    template.innerHTML = reply.dialog;
    return showDialog(template.content);
  }
  form.closest('dialog')?.close();
  await (reply.redirect ? navigate(reply.redirect) : showPage());
}

async function submit(form, button, { replace = false } = {}) {
  // A field named action or method hides the form's property of that name.
  const setting = (name) => button?.getAttribute('form' + name) ?? form.getAttribute(name);
  const data = (name) => button?.dataset[name] ?? form.dataset[name];
  const address = setting('action') ?? location.pathname;
  const fields = new FormData(form, button);
  if (setting('method')?.toLowerCase() !== 'post') {
    const query = new URLSearchParams([...fields].filter(([name, value]) => value !== '' && name !== 'once'));
    return navigate(address.split('?')[0] + (query.size ? '?' + query : ''), { replace });
  }
  const body = setting('enctype') === 'multipart/form-data' ? fields : new URLSearchParams(fields);
  if (data('target')) return load(byID(data('target')), address, { method: 'POST', body });
  if (form.busy) return;
  form.busy = true;
  try {
    if (data('confirm') && !await confirmFirst(data('confirm'), button?.textContent.trim())) return;
    button?.setAttribute('aria-busy', 'true');
    await act(form, address, body);
  } finally {
    form.busy = false;
    button?.removeAttribute('aria-busy');
  }
}

document.addEventListener('submit', (event) => {
  if (event.defaultPrevented || event.target.getAttribute('method') === 'dialog') return;
  event.preventDefault();
  clearTimeout(event.target.timer);
  submit(event.target, event.submitter).catch(report);
});

document.addEventListener('input', (event) => {
  const form = event.target.form;
  if (!form?.hasAttribute('data-auto')) return;
  const typed = !event.target.matches('select, [type=checkbox], [type=radio]');
  clearTimeout(form.timer);
  form.timer = setTimeout(() => form.isConnected && submit(form, null, { replace: typed }).catch(report), typed ? 200 : 0);
});

// The second click of a double click must not press a button, which may be in a dialog that the first opened.
document.addEventListener('click', (event) => {
  const button = event.target.closest('button');
  if (event.detail > 1 && button?.type === 'submit') {
    event.preventDefault();
    event.stopPropagation();
  }
}, true);

async function clicked(event) {
  const within = (selector) => event.target.closest(selector);
  const link = within('a[href]');
  const modified = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  let found;
  if ((found = within('[data-copy]'))) {
    await navigator.clipboard.writeText(found.dataset.copy);
    toast('Copied');
  } else if ((found = within('[data-dialog]'))) {
    byID(found.dataset.dialog).showModal();
  } else if ((found = within('[data-dialog-src]'))) {
    event.preventDefault();
    showDialog((await fetchView(found.dataset.dialogSrc)).content);
  } else if (within('[data-close]')) {
    event.preventDefault();
    within('dialog').close();
  } else if (within('[data-refresh]')) {
    await showPage();
  } else if (within('#theme')) {
    const root = document.documentElement;
    const dark = (root.dataset.theme ?? (matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : '')) === 'dark';
    root.dataset.theme = localStorage.theme = dark ? 'light' : 'dark';
  } else if (link) {
    const href = link.getAttribute('href'); // A link in SVG has no origin or pathname.
    const url = new URL(href, location.href);
    if (url.protocol !== location.protocol || url.host !== location.host || href.startsWith('#')) return;
    if (modified && !link.hasAttribute('download')) return;
    event.preventDefault();
    await (link.hasAttribute('download') ? download(href, link.download) : navigate(href));
  } else if ((found = within('[data-href]')) && !within('button, input, label, summary') && getSelection().isCollapsed) {
    await navigate(found.dataset.href);
  }
}

document.addEventListener('click', (event) => {
  for (const menu of document.querySelectorAll('details.menu[open]')) menu.open = menu.contains(event.target);
  if (!event.defaultPrevented) clicked(event).catch(report);
});

let pressedG = -Infinity;
document.addEventListener('keydown', (event) => {
  if (event.key === 'Escape') document.querySelector('details.menu[open]')?.removeAttribute('open');
  const typing = event.target.matches('input:not([type=checkbox], [type=radio]), textarea, select');
  if (typing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
  const link = event.timeStamp - pressedG < 1500 && [...byID('nav').children].find((a) => a.dataset.key === event.key);
  pressedG = event.key === 'g' ? event.timeStamp : -Infinity;
  if (link) navigate(link.href);
  else if (event.key === '?') byID('shortcuts').showModal();
  else if (event.key === '/') byID('main').querySelector('[data-search], [type=search]')?.focus();
  else return;
  event.preventDefault();
});

// Starting

const tokenInAddress = () => /^#token=(\w+)$/.exec(location.hash)?.[1];

async function signIn() {
  const token = tokenInAddress();
  if (!token) return;
  history.replaceState({}, '', here());
  const response = await fetch('/session', { method: 'POST', body: token });
  if (response.ok) localStorage.secret = await response.text();
}

document.addEventListener('DOMContentLoaded', async () => {
  history.scrollRestoration = 'manual';
  addEventListener('storage', storageChanged);
  await signIn().catch(report);
  if (!localStorage.secret) return showSignedOut();
  tabs.onmessage = (message) => receive(message.data); // The page is fetched after this, so it misses no event.
  document.addEventListener('visibilitychange', updateRegions);
  byID('status').event = -1;
  showPage();
  updateRegions();
  navigator.locks.request('events', readStream);
  setInterval(() => showTimes(document), 15000);
  // A broker's store can come back later than its connection, and no event says so.
  setInterval(() => {
    const waiting = byID('main').querySelector('[data-problem=lost]');
    if (waiting && !navigation && !document.hidden && byID('status').dataset.link === 'up') showPage();
  }, retryPause);
});

addEventListener('popstate', (event) => {
  if (tokenInAddress()) location.reload();
  else if (here() !== shown || navigation) showPage({ fresh: true, scroll: event.state?.scroll });
});

// Another tab has signed in, perhaps to a new mco ui on this port, or has changed the theme.
function storageChanged(event) {
  if (event.key === 'secret') event.newValue ? location.reload() : localStorage.secret || showSignedOut();
  if (event.key === 'theme') document.documentElement.dataset.theme = event.newValue;
}

window.muster = {
  request, navigate, load, morph, submit, toast, download, showDialog,
  refresh: () => showPage(),
};
