// Comes first in a page that keeps its work in localStorage. Chromium gives a local file an empty
// store that keeps nothing, if the file reads it or listens to it before the browser has registered
// the page. Reading the cookies waits until it has.
void document.cookie;
