// What this browser remembers: the token and the person's name. Storage belongs to one port,
// whereas a cookie would go to every other program on localhost.

const memory = new Map();

export function remember(name, value) {
  memory.set(name, value);
  try {
    localStorage.setItem(`surefoot.${name}`, value);
  } catch {
    // With storage turned off, it lasts until the page is closed.
  }
}

export function recall(name) {
  try {
    return memory.get(name) ?? localStorage.getItem(`surefoot.${name}`);
  } catch {
    return null;
  }
}

export function forget(name) {
  memory.delete(name);
  try {
    localStorage.removeItem(`surefoot.${name}`);
  } catch {
    // Then it was never stored.
  }
}
