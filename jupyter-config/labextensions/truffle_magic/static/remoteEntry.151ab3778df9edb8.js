(() => {
let scope;
(window._JUPYTERLAB ??= {})["truffle_magic"] = {
  init(shared) { scope = shared; },
  async get() {
    const loaded = {}, module = {}, require = (name) => loaded[name];
    await Promise.all(["@jupyterlab/application","@jupyterlab/apputils","@jupyterlab/cells","@jupyterlab/coreutils","@jupyterlab/notebook","@jupyterlab/rendermime","@jupyterlab/services","@jupyterlab/ui-components","@lumino/signaling","@lumino/widgets"].map(async (name) => {
      loaded[name] = (await Object.values(scope[name])[0].get())();
    }));
    "use strict";var A=Object.defineProperty;var Ae=Object.getOwnPropertyDescriptor;var Le=Object.getOwnPropertyNames;var Ne=Object.prototype.hasOwnProperty;var Pe=(r,e)=>{for(var t in e)A(r,t,{get:e[t],enumerable:!0})},Fe=(r,e,t,o)=>{if(e&&typeof e=="object"||typeof e=="function")for(let n of Le(e))!Ne.call(r,n)&&n!==t&&A(r,n,{get:()=>e[n],enumerable:!(o=Ae(e,n))||o.enumerable});return r};var Ke=r=>Fe(A({},"__esModule",{value:!0}),r);var vt={};Pe(vt,{default:()=>yt});module.exports=Ke(vt);var Se=require("@jupyterlab/application"),E=require("@jupyterlab/apputils"),Oe=require("@jupyterlab/notebook"),Te=require("@jupyterlab/rendermime"),Re=require("@jupyterlab/ui-components");var Z=`/* The look of a cell's output. The companion holds this sheet, and a running cell sends it too.
   No notebook saves it, so a change here fails no comparison of outputs. */
.truffle { --line: var(--jp-border-color2, #8884); --dim: var(--jp-ui-font-color2, #888); }
.truffle .truffle-prose { margin: 6px 0; overflow-wrap: anywhere; }
.truffle .truffle-prose > :last-child { margin-bottom: 0; }
.truffle .truffle-prose table { margin-left: 0; }
.truffle .truffle-prose pre { margin: 6px 1em; }
.truffle .truffle-call { margin: 6px 0; border: 1px solid var(--line); border-radius: 2px; }
.truffle summary { cursor: pointer; font-size: var(--jp-ui-font-size1, 13px); }
.truffle .truffle-call > summary {
  padding: 2px 8px;
  background: var(--jp-cell-editor-background, #8881);
  overflow-wrap: anywhere;
}
.truffle .truffle-call > summary code { background: none; padding: 0 4px; }
.truffle .truffle-call pre, .truffle .truffle-output pre {
  margin: 0;
  padding: 0;
  background: none;
  white-space: pre-wrap;
}
.truffle .truffle-output { padding: 0; max-height: 40em !important; overflow: auto; }
/* A reversed column starts scrolled to its end, which is where a command's result is. */
.truffle .truffle-tail { display: flex; flex-direction: column-reverse; }
.truffle .truffle-call .truffle-output { max-height: 22em !important; }
/* Laying out all of a long run at once would pause the page. */
.truffle .truffle-call .truffle-output[style], :is(.truffle, .truffle-fold) > .truffle-call:nth-child(n + 30) {
  content-visibility: auto;
  contain-intrinsic-height: auto 22em;
}
.truffle .truffle-body { margin: 0; padding: 0; border: 0; }
.truffle .truffle-body > * { padding: 4px 8px; border-top: 1px solid var(--line); }
.truffle .truffle-continued { border-top: 0; }
.truffle .truffle-source { background: #8881; }
.truffle .truffle-steps { margin: 0 0 0 8px; border-left: 2px solid var(--dim); }
.truffle .truffle-said {
  margin: 6px 0;
  padding: 2px 8px;
  border-left: 3px solid var(--jp-brand-color1, royalblue);
  white-space: pre-wrap;
}
.truffle .truffle-alarm.alert { margin: 6px 0; padding: 8px 12px; background: #b71c1c; color: white; }
.truffle .truffle-rich { overflow-x: auto; }
.truffle .truffle-rich table { margin: 0; }
.truffle .truffle-rich img { max-width: 100%; background: white; }
.truffle .truffle-note { margin: 6px 0; font-size: var(--jp-ui-font-size1, 13px); }
.truffle .truffle-setback code { background: none; color: inherit; }
.truffle .truffle-fold { margin: 6px 0; }
.truffle-fold > summary, .truffle-note, .truffle-dim, .truffle-state, .truffle-thinking { color: var(--dim); }
.truffle-success > summary > .truffle-mark { color: var(--jp-success-color1, green); }
.truffle-failed > summary > span, .truffle-failed > .truffle-mark,
.truffle .truffle-error { color: var(--jp-error-color1, red); }
.truffle-interrupted > summary > span { color: var(--jp-warn-color0, darkorange); }
.truffle-running > summary > .truffle-mark { color: var(--jp-brand-color1, royalblue); }
.truffle-added, .truffle-removed { display: inline-block; width: 100%; color: inherit !important; }
.truffle-added { background: color-mix(in srgb, var(--jp-success-color1, green) 18%, #0000); }
.truffle-removed { background: color-mix(in srgb, var(--jp-error-color1, red) 18%, #0000); }
.truffle pre .k { color: var(--jp-mirror-editor-keyword-color); font-weight: bold; }
.truffle pre .s { color: var(--jp-mirror-editor-string-color); }
.truffle pre .m { color: var(--jp-mirror-editor-number-color); }
.truffle pre .c { color: var(--jp-mirror-editor-comment-color); font-style: italic; }
`;var ee=require("@lumino/widgets");function m(r,e,...t){let o=document.createElement(r);return o.className=e,o.append(...t),o}var L="application/vnd.truffle.controls.v2+json",N="truffle_link";function g(r){return r.metadata?.[N]}var He=50,De=/^(Escape|Enter|Arrow|Page)/,P=new Map,M=class r{constructor(e,t){this.run=e;this.find=t;let{input:o}=this;o.autocomplete="off",o.dataset.lmSuppressShortcuts="true",o.oninput=()=>{this.noteOrigin(),this.hasEnded&&this.moveDraftToCell()},o.onkeydown=n=>{this.hasEnded&&!o.value&&De.test(n.key)&&this.origin?.follower.panel.content.activate(),!(n.key!=="Enter"||n.isComposing)&&(n.preventDefault(),n.stopPropagation(),this.hasEnded||this.send())}}run;find;input=m("input","");node=m("label","truffle-steering",this.input);origin;home;hasEnded=!1;isMoving=!1;static of(e,t){let o=P.get(e)??new r(e,t);return P.set(e,o),o}showIn(e,t){this.input.placeholder=this.input.ariaLabel=t,this.home=e,this.returnTo(e)}returnTo(e){this.home!==e||this.node.parentNode===e||(e.isConnected||!this.hasFocus)&&this.moveTo(e)}keepFocus(e){this.node.parentNode!==e||!this.hasFocus||(this.noteOrigin(),this.moveTo(document.body))}leave(e){this.home===e&&(this.keepFocus(e),this.home=void 0,setTimeout(()=>{this.home||this.hasEnded||(P.delete(this.run),this.hasEnded=!0,this.hasFocus?this.input.onblur=()=>setTimeout(()=>this.node.remove()):this.node.remove(),this.moveDraftToCell())},He))}get hasFocus(){return document.activeElement===this.input}moveTo(e){let{hasFocus:t}=this;e.append(this.node),t&&this.input.focus({preventScroll:!0})}noteOrigin(){let e=this.find(),t=e?.panel.content.widgets.find(({node:o})=>o.contains(this.input));e&&t&&(this.origin={follower:e,cell:t})}async send(){let{input:e,run:t}=this,o=e.value;o.trim()&&(e.value="",!(await this.origin?.follower.link?.ask({type:"steer",run:t,text:o}))?.taken&&(e.value=`${o} ${e.value}`.trim(),this.hasEnded&&await this.moveDraftToCell()))}async moveDraftToCell(){let{input:e,origin:t}=this;if(this.isMoving||!e.value.trim()||!t||t.follower.panel.isDisposed)return;let o=t.follower.panel.content,n=o.widgets.indexOf(t.cell)+1||o.widgets.length,s=()=>`%%agent
${e.value}`;o.model?.sharedModel.insertCell(n,{cell_type:"code",source:s()});let i=o.widgets[n];this.hasFocus&&i&&(this.isMoving=!0,e.oninput=()=>i.model.sharedModel.setSource(s()),o.scrollToItem(n),await i.ready,o.activeCellIndex=n,o.mode="edit",i.editor?.focus(),i.editor?.setCursorPosition({line:1,column:i.editor.getLine(1)?.length??0}),this.isMoving=!1),e.value=""}};var Ue="",We=["Shift","Control","Alt","Meta"],I=!0;function te(){I=!1}function oe(r){return addEventListener("keydown",({key:e})=>I||=!We.includes(e),!0),addEventListener("pointerdown",()=>I=!0,!0),{safe:!0,mimeTypes:[L],defaultRank:-100,createRenderer:()=>new K(r)}}var K=class extends ee.Widget{constructor(t){super();this.find=t;this.button.title="Stop this cell and all that it started",this.input.autocomplete="off",this.input.dataset.lmSuppressShortcuts="true"}find;button=m("button","truffle-stop jp-mod-styled");prompt=m("span","jp-Stdin-prompt");input=m("input","jp-Stdin-input");box=m("label","truffle-question",this.prompt,this.input);choices=m("div","truffle-choices");steering;renderModel(t){let{run:o,button:n,question:s,holdsUp:i,steering:a}=t.data[L];return n?this.showButton(o,n):s?this.showQuestion(o,s,!!i):a&&(this.steering=M.of(o,()=>this.find(o)),this.steering.showIn(this.node,a)),Promise.resolve()}dispose(){this.steering?.leave(this.node),super.dispose()}onBeforeDetach(){this.steering?.keepFocus(this.node)}onAfterAttach(){this.steering?.returnTo(this.node)}showButton(t,o){this.button.textContent=o.label,this.button.onclick=()=>this.find(t)?.stop(t,o),this.button.parentNode||this.node.replaceChildren(this.button)}showQuestion(t,o,n){let{number:s,prompt:i,secret:a,waiting:u,approval:d}=o,{input:l}=this,c=a?"password":"text";l.type!==c&&(l.value=""),l.type=c,l.placeholder=d?"Reason to refuse":"Type a line. Ctrl+D ends the input.",l.ariaLabel=i||l.placeholder,this.prompt.textContent=d?i:"";let f=(p,y=!1)=>{this.find(t)?.link?.ask({type:"answer",run:t,question:s,text:p,refuses:y}),l.value=""};l.onkeydown=p=>{let y=p.ctrlKey&&p.key==="d"&&!d;p.isComposing||!(y||p.key==="Enter")||(p.preventDefault(),p.stopPropagation(),y?f(l.value+Ue):(l.value||!(p.shiftKey||p.ctrlKey||p.metaKey||p.altKey))&&f(l.value))};let h=[F("Allow","jp-mod-accept",()=>f("y")),F("Allow all in this cell","",()=>f("all")),F("Refuse","",()=>f(l.value,!0))];this.choices.replaceChildren(...d?h:[]),this.box.parentNode||this.node.replaceChildren(this.box,this.choices),u&&n&&requestAnimationFrame(()=>this.takeFocus())}takeFocus(){document.activeElement?.matches("input, textarea, [contenteditable=true]")&&I||this.input.focus({preventScroll:!0})}};function F(r,e,t){let o=m("button",`jp-mod-styled ${e}`,r);return o.onclick=({detail:n})=>n>1||t(),o}var H=require("@jupyterlab/cells"),D=require("@jupyterlab/notebook");var Be=`%%agent
Fix the cell above.`,Je=/^\s*(%%.*\n\s*)*%%agent(?=\s|$)/,ze=["Aborted","KeyboardInterrupt","CancelledError"];function ne(r){let{panel:e}=r,t=e.content,o=new WeakMap,n=new WeakSet,s=!1,i=l=>{let c=o.get(l);!c||l.isDisposed||(q(l)||n.delete(l),!s||!q(l)||n.has(l)?c.remove():c.parentNode||l.node.append(c))},a=async()=>{if(e.isDisposed||!t.widgets.some(q))return;s=!!(r.mayHaveRuns?await r.link?.ask({type:"hasModel"}):null)?.hasModel,e.isDisposed||t.widgets.forEach(i)},u=l=>{if(o.has(l)||!(l instanceof H.CodeCell))return;let c=m("button","truffle-fix jp-mod-styled","Fix");c.title="Add an %%agent cell below, and have it fix this one",c.dataset.lmSuppressShortcuts="true",c.onclick=()=>{n.add(l),i(l),$e(e,l)},o.set(l,c),l.model.outputs.changed.connect(()=>i(l),l),l.ready.then(()=>i(l))},d=()=>t.widgets.forEach(u);t.model?.cells.changed.connect(()=>queueMicrotask(d)),d(),D.NotebookActions.executed.connect((l,c)=>{c.notebook===t&&a()},e),r.connected.connect(()=>{a()},e)}function q(r){if(!(r instanceof H.CodeCell))return!1;let{outputs:e,sharedModel:t}=r.model;for(let o=0;o<e.length;o++){if(e.get(o).type!=="error")continue;let n=e.get(o).toJSON().ename;return!ze.includes(n)&&!Je.test(t.getSource())}return!1}async function $e({content:r,sessionContext:e},t){let o=r.widgets.indexOf(t)+1,n={trusted:!0};r.model?.sharedModel.insertCell(o,{cell_type:"code",source:Be,metadata:n}),r.deselectAll(),r.activeCellIndex=o,await D.NotebookActions.run(r,e)}var T=require("@lumino/signaling");function U(r){return[...r.cells].filter(e=>e.type==="code")}function v({outputs:r}){return Array.from({length:r.length},(e,t)=>g(r.get(t)))}function re(r,e,t){let o=U(r),n=o.find(i=>i.id===e.cell);if(n)return n.sharedModel.getSource().trim()||n.sharedModel.setSource(e.source),n.id;let s=o.filter(i=>!t.has(i.id)&&i.sharedModel.getSource()===e.source);return s[0]&&s.length===1&&!Ge(r)?s[0].id:(r.sharedModel.addCell({id:e.cell,cell_type:"code",source:e.source}),e.cell)}function Ge(r){return r.nbformat>4||r.nbformatMinor>=5}function ie(r,e){let t=v(r).filter(o=>o?.run===e);return t.length>0&&t.every(o=>o?.role==="final")}function se(r,e,t){let o=e.ended&&e.holdsKernel,n=v(r).filter(s=>o||s?.run===e.id);return n.length===t.length&&t.every((s,i)=>W(n[i],s))}function W(r,e){let t=g(e);return!r||!t?r===t:r.slot===t.slot&&r.version>=t.version}function le(r,e,t,o){let n=v(r),s=n.flatMap((u,d)=>u?.run===e.id?[d]:[]),i=!n.some(u=>u?.request===e.request),a=i||e.ended&&e.holdsKernel||s.length===n.length;if(a&&(r.trusted=!0),!o&&!e.ended&&!i&&s.every((u,d)=>Qe(n[u],t[d])))t.forEach((u,d)=>{let l=s[d];l===void 0?r.outputs.add(u):W(n[l],u)||r.outputs.set(l,u)});else{let u=a?[]:r.outputs.toJSON().filter((d,l)=>!s.includes(l));u.splice(s[0]??u.length,0,...t),ae(r,u)}}function Qe(r,e){return!!e&&r?.slot===g(e)?.slot}function B(r,e,t){let o=i=>!!i&&i.role!=="final"&&e(i.run);if(!v(r).some(o))return;let n=[],s=r.outputs.toJSON().flatMap(i=>{let a=g(i);if(!o(a))return[i];a.epitaph&&n.push({output_type:"display_data",data:{"text/plain":t??a.epitaph},metadata:{}});let u={[N]:{...a,role:"final"}};return a.role==="body"?[{...i,metadata:u}]:[]});ae(r,[...s,...n])}function ae(r,e){let t=v(r),o=(i,a)=>t[a]?.role===g(i)?.role&&!!t[a]&&W(t[a],i),n=e.findIndex((i,a)=>!o(i,a)),s=n<0?e.length:n;s===0&&r.outputs.clear(!1),r.sharedModel.updateOutputs(s,r.sharedModel.outputs.length,e.slice(s))}var J=/^\s*%%(shell|agent|job)(?=\s|$)/,Xe={shell:"text/x-sh",agent:"text/x-ipythongfm"};function de(r){let e=new WeakSet,t=n=>{let s,i=()=>{if(n.isDisposed)return;let a=s;s=Xe[J.exec(n.sharedModel.getSource())?.[1]??""],(s||a)&&(n.mimeType=s??r.codeMimetype)};e.add(n),n.sharedModel.changed.connect((a,u)=>u.sourceChange&&i()),n.mimeTypeChanged.connect(()=>queueMicrotask(i)),i()},o=()=>{for(let n of r.model?.cells??[])n.type==="code"&&!e.has(n)&&t(n)};r.model?.cells.changed.connect(()=>queueMicrotask(o)),o()}var ue=require("@jupyterlab/apputils"),ce=require("@jupyterlab/coreutils"),S=require("@jupyterlab/services");var fe="kernel_info_request",Ye=750,z=ce.PageConfig.getOption("untracked_message_types").includes(fe),j=class{constructor(e,t){this.kernel=e;this.isPython=t;this.usualInterrupt=e.interrupt.bind(e),e.interrupt=()=>this.interrupt()}kernel;isPython;lastError="";usualInterrupt;async ask(e){let{kernel:t}=this;if(t.isDisposed||t.status==="dead")return null;let o=t.status==="unknown"||!z,s={...S.KernelMessage.createMessage({msgType:fe,channel:"shell",session:t.clientId,content:{},metadata:{truffle:{...e,protocol:2,restate:o}}}),channel:"control"},i=t.sendControlMessage(s,!0,!0),a=await new Promise(u=>{i.onReply=({content:d})=>u(d.truffle??{}),i.done.catch(()=>u(null))});return a?.error&&a.error!==this.lastError&&(this.lastError=a.error,ue.Notification.warning(a.error,{autoClose:!1})),a}async askOrInterrupt(e,t){await this.askInTime(e)===void 0&&t()&&await this.usualInterrupt()}async interrupt(){let{kernel:e}=this;if(!(e.connectionStatus==="connected"&&this.isPython()?await this.askInTime({type:"ping"}):void 0)?.interrupts)return this.usualInterrupt();e.hasPendingInput=!1,await this.ask({type:"interrupt"})}async askInTime(e){let t=this.ask(e),o=()=>Promise.race([t,new Promise(s=>setTimeout(s,Ye))]),n=Promise.all([this.serverAnswers(),o()]).then(async([s])=>{let i=await o();return s?i:null});return Promise.race([t,n])}async reconnectIfLost(){let e=()=>this.kernel.connectionStatus!=="connected"&&!this.kernel.isDisposed;e()&&await this.serverAnswers()&&e()&&await this.kernel.reconnect().catch(()=>{})}serverAnswers(){let{id:e,serverSettings:t}=this.kernel;return S.KernelAPI.getKernelModel(e,t).then(Boolean,()=>!1)}};var pe=1200,O=class{constructor(e,t,o){this.findCell=e;this.isShared=t;this.onSettled=o;this.giveWay()}findCell;isShared;onSettled;facts;request="";ending=!1;outdated=!0;slots=new Map;isOwn=!1;watched;painting=!1;quietAt=0;timer=0;get cell(){return this.facts&&this.findCell(this.facts.cell)}update(e){let t=g(e),o=t&&this.slots.get(t.slot);t&&!(o&&(g(o)?.version??0)>t.version)&&this.slots.set(t.slot,e)}take(e){if(this.facts?.ended)return;let t=[...this.slots.values()];this.slots.clear(),[...e.outputs,...t].forEach(o=>this.update(o)),this.facts=e,this.outdated=!1}show(){let{cell:e,facts:t}=this;if(clearTimeout(this.timer),!e||!t||this.ending&&!t.ended)return;this.watch(e);let o=t.ended?t.outputs:this.liveOutputs();if(!se(e,t,o)){let n=this.isOwn?0:this.quietAt-performance.now();if(n<=0&&(this.painting=!0,le(e,t,o,this.isShared),this.painting=!1),n>0||t.ended&&this.isShared){this.timer=window.setTimeout(()=>this.show(),n>0?n:pe);return}}t.holdsKernel&&!t.ended?e.executionState!=="running"&&(e.executionState="running"):(t.holdsKernel||e.executionState!=="running")&&(e.executionCount=t.count,e.executionState="idle"),t.ended&&this.onSettled()}dispose(){clearTimeout(this.timer),this.watch(void 0)}liveOutputs(){let e=[...this.slots.values()],t=(o,n)=>n>0&&g(o)?.role==="controls";return this.isShared?[...e.filter(t),...e.filter((o,n)=>!t(o,n))]:e}watch(e){e!==this.watched&&(this.watched?.outputs?.changed.disconnect(this.giveWay),e?.outputs.changed.connect(this.giveWay),this.watched=e)}giveWay=()=>{this.isShared&&!this.painting&&(this.quietAt=performance.now()+pe*(1+Math.random()/2))}};var Ve=1500,Ze="This output was copied from a cell that was running.";function et({header:r,content:e}){return r.msg_type!=="update_display_data"||!g(e)}var R=class{constructor(e){this.panel=e;Promise.all([e.context.ready,e.sessionContext.ready]).then(()=>this.start())}panel;link;ended=new T.Signal(this);connected=new T.Signal(this);runs=new Map;finished=new Set;seenLive=new Set;sent={};replaced=new Set;restoring=!0;listing;listAgain=!1;get mayHaveRuns(){return z&&this.isPython?!0:this.cells.some(e=>v(e).some(Boolean))}get isPython(){return["python",""].includes(this.panel.context.model.defaultKernelLanguage)}follows(e){return this.runs.has(e)}runningCells(){let e=[...this.runs.values()].filter(n=>!n.ending&&!n.facts?.ended),t=new Set(e.flatMap(({facts:n})=>n?.blocksCell?[n.cell]:[])),o=this.link?.kernel.status==="busy";for(let n of this.cells){if(n.executionState!=="running")continue;(v(n).some(i=>e.some(a=>a===this.runs.get(i?.run??"")))||o&&J.test(n.sharedModel.getSource()))&&t.add(n.id)}return t}holdsKernel(e){let t=this.runs.get(e);return!!t?.facts?.holdsKernel&&!t.ending}stop(e,{kills:t}){this.link?.askOrInterrupt({type:"stop",run:e,kills:t},()=>this.holdsKernel(e))}start(){let{panel:e}=this;if(e.isDisposed)return;let{context:t,sessionContext:o}=e;o.kernelChanged.connect(this.connect,this),o.iopubMessage.connect(this.receive,this),o.connectionStatusChanged.connect(this.noteConnection,this),o.statusChanged.connect(this.noteStatus,this),t.saveState.connect(this.noteSave,this),t.model.cells.changed.connect(this.noteCells,this);let n=!1,s=setInterval(()=>{let i=this.runs.size>0&&this.link?.kernel.connectionStatus!=="connected";i&&n&&this.link?.reconnectIfLost(),n=i},Ve);e.disposed.connect(()=>{clearInterval(s);for(let i of this.runs.keys())this.finish(i);T.Signal.clearData(this)}),this.connect()}connect(){let e=this.panel.sessionContext.session?.kernel;e&&e===this.link?.kernel||((this.link||!e)&&this.forgetKernel(),this.link=e?new j(e,()=>this.isPython):void 0,e?.anyMessage.connect(this.noteSent,this),this.noteConnection())}noteConnection(){for(let e of this.runs.values())e.outdated=!0;this.listing=void 0,this.link?.kernel.connectionStatus==="connected"&&(this.mayHaveRuns&&this.list(),this.connected.emit())}noteStatus(e,t){["restarting","autorestarting","terminating","dead"].includes(t)&&this.forgetKernel()}forgetKernel(){for(let[e,t]of this.runs)t.facts?.holdsKernel&&t.cell&&(t.cell.executionState="idle"),this.finish(e);this.listing=void 0,this.buryTheDead()}noteSent(e,{msg:t,direction:o}){if(o!=="send"||t.header.msg_type!=="execute_request")return;let n=t.metadata.cellId;if(typeof n!="string")return;let s=this.sent[n];s&&this.replaced.add(s),this.sent[n]=t.header.msg_id;for(let[i,a]of this.runs)(a.facts?.cell===n||a.request===s)&&this.finish(i)}noteSave(e,t){if(t==="completed"&&this.runs.size+this.finished.size){let o=[...this.finished];this.link?.ask({type:"saved",notebook:this.notebookId,finished:o})}}noteCells(){setTimeout(()=>{if(!(this.panel.isDisposed||this.restoring)){for(let e of this.runs.values())e.show();this.buryTheDead()}})}receive(e,t){let{content:o,header:n,parent_header:s}=t,i="msg_id"in s?s.msg_id:"",a=g(o);if(a&&n.msg_type.endsWith("display_data")){if(this.finished.has(a.run)||this.replaced.has(i))return;let d=!this.runs.has(a.run),l=this.runs.get(a.run)??this.add(a.run);if(this.seenLive.add(a.run),a.protocol!==2){d&&this.list();return}l.request=i,l.isOwn="session"in s&&s.session===this.link?.kernel.clientId,d&&this.isShared&&this.link?.kernel.registerMessageHook(i,et);let{data:c,metadata:f}=o;a.role==="final"?l.ending=!0:l.update({output_type:"display_data",data:c,metadata:f}),l.show(),(d||l.ending)&&this.list();return}let u=[...this.runs.values()].filter(d=>d.request===i);if(n.msg_type==="clear_output")for(let d of u)d.ending||=d.facts?.holdsKernel??!1;else n.msg_type==="status"&&"execution_state"in o?o.execution_state==="idle"&&u.length&&this.list():n.msg_type==="execute_input"&&this.runs.size&&"session"in s&&s.session!==this.link?.kernel.clientId&&this.list()}list(){if(this.listAgain=!!this.listing,this.listing)return;let e=this.listing=this.catchUp().finally(()=>{this.listing===e&&(this.listing=void 0,this.listAgain&&this.list())})}async catchUp(){let e=[...this.runs.keys()],t=await this.link?.ask({type:"list",notebook:this.notebookId,sent:this.sent});if(!t||t.error||this.panel.isDisposed)return;let o=t.runs??[];for(let i of e)o.some(a=>a.id===i)||this.finish(i);let n=new Set(o.map(i=>i.cell)),s=o.filter(({id:i,request:a})=>!this.finished.has(i)&&!this.replaced.has(a));await Promise.all(s.map(i=>this.catchUpWith(i,n))),!this.panel.isDisposed&&(this.restoring=!1,this.buryTheDead())}async catchUpWith(e,t){let o=this.runs.get(e.id)??this.add(e.id);o.request=e.request,e.ended&&this.seenLive.delete(e.id)&&this.ended.emit(e),e.ended||this.seenLive.add(e.id);let n=this.findCell(e.cell),s=o.outdated&&o.facts;if(e.ended&&n&&ie(n,e.id)&&!s&&!this.isShared)this.finish(e.id);else if(o.outdated||e.ended){let i=(await this.link?.ask({type:"fetch",run:e.id}))?.run;if(!i||this.runs.get(e.id)!==o)return;this.restoring&&i.restorable&&!this.isShared&&(i.cell=re(this.panel.context.model,i,t)),o.take({...i,cell:o.facts?.cell??i.cell}),o.show()}}add(e){let t=n=>this.findCell(n),o=new O(t,this.isShared,()=>this.finish(e));return this.runs.set(e,o),o}finish(e){this.runs.get(e)?.dispose(),this.runs.delete(e),this.finished.add(e)}buryTheDead(){for(let e of this.cells)B(e,t=>(this.runs.get(t)?.facts?.cell??e.id)!==e.id,Ze),B(e,t=>!this.runs.has(t))}findCell(e){return this.cells.find(t=>t.id===e)}get cells(){return this.panel.isDisposed?[]:U(this.panel.context.model)}get isShared(){return!!this.panel.context.model.collaborative}get notebookId(){return this.panel.sessionContext.session?.id??""}};var ye=require("@jupyterlab/coreutils");var tt=`
[\u2026]
`;function b(r){return r.type==="code"}function he(r,{chosen:e,above:t,own:o}){let n=[...r.cells],s=n.findIndex(({id:l})=>l===o),i=n.slice(0,Math.max(s,0)).filter(b).reverse(),a=[...n.filter(({id:l})=>e.includes(l)),...i.slice(0,t)],u={chars:4e6},d=new Map(a.map(l=>[l,b(l)?ot(l,u):[]]));return n.map(l=>{let c=l.sharedModel.getSource(),f=Math.floor(1e6/n.length),h=d.has(l)?Math.max(f,5e5):f,p=b(l)?l.outputs.length:0;return{id:l.id,kind:l.type,source:c.slice(0,h),whole:c.length<=h,count:b(l)?l.executionCount:null,output_count:p,failed:b(l)&&p>0&&l.outputs.get(p-1).type==="error",outputs:d.get(l)??null}})}function ot({outputs:r},e){let t=(a,u)=>{let l=Array.isArray(a)&&!u.endsWith("json")?a.join(u==="traceback"?`
`:""):a,c=typeof l=="string",f=c&&!u.startsWith("image/")?nt(l):l,h=JSON.stringify(f??null).length;return h>e.chars?c?"":{}:(e.chars-=h,f)},o=a=>{let{data:u,text:d,traceback:l,evalue:c}=a,f=Object.entries(u??{}).map(([h,p])=>[h,t(p,h)]);return{...a,...u&&{data:Object.fromEntries(f)},...d&&{text:t(d,"text")},...c&&{evalue:t(c,"text")},...l&&{traceback:[t(l,"traceback")]}}},n=[...Array(r.length).keys()],s=n.splice(10,r.length-20),i=n.map(a=>o(r.get(a).toJSON()));if(s.length){let a=`[${s.length} more outputs]
`;i.splice(10,0,{output_type:"stream",name:"stdout",text:a})}return i}function nt(r){return r.length<=1e5?r:r.slice(0,1e5/2)+tt+r.slice(-1e5/2)}var x="truffle_changes",rt=8e6,it=["trusted","collapsed","scrolled","execution"];function ge(r,e){let t=st(r,e);if("refused"in t)return t;if(e.mark??e.unmark){let s=r.getMetadata(x),i=(Array.isArray(s)?s:[]).filter(a=>a!==e.mark&&a!==e.unmark);e.mark&&i.push(e.mark),i.length?r.setMetadata(x,i):r.deleteMetadata(x)}let{back:o}=t;if(me(o))return t;if(o?.action!=="insert"&&o?.action!=="convert")return{};let n={...o,cell:{...o.cell,outputs:[]}};return me(n)?{back:n,bare:!0}:{}}function me(r){return new Blob([JSON.stringify(r)]).size<=rt}function st(r,e){let{id:t}=e,o=[...r.cells],n=o.findIndex(d=>d.id===t),s=o[n];if(e.action==="insert"){if(s)return{refused:"present"};let d=o.map(p=>p.id),l=[e.after??"",...e.orAfter??[]].find(p=>d.includes(p)),c=e.after===null||e.orAfter?0:o.length,f=l===void 0?c:d.indexOf(l)+1,h=r.sharedModel.insertCell(f,{...e.cell,id:t});return{back:{action:"delete",id:t,expect:h.getSource()}}}if(!s)return{refused:"missing"};if(s.sharedModel.getSource()!==e.expect)return{refused:"changed"};if(e.action==="show")return b(s)?at(s,e):{refused:"changed"};if(lt(s,e.action))return{refused:"locked"};if(e.action==="replace")return s.sharedModel.setSource(e.source),{back:{action:"replace",id:t,expect:e.source,source:e.expect}};let i=s.toJSON();if(e.action==="convert"){if(s.type!==e.expectKind)return{refused:"changed"};let d=Object.entries(i.metadata).filter(([h])=>!it.includes(h)),l={...Object.fromEntries(d),...e.cell.metadata};r.sharedModel.deleteCell(n);let c=r.sharedModel.insertCell(n,{...e.cell,id:t,metadata:l}),f={expect:c.getSource(),expectKind:c.cell_type};return{back:{action:"convert",id:t,...f,cell:i}}}let[a=null,...u]=o.slice(0,n).map(d=>d.id).reverse();return r.sharedModel.deleteCell(n),{back:{action:"insert",id:t,after:a,orAfter:u,cell:i}}}function lt(r,e){let t=o=>r.getMetadata(o)===!1;return t("editable")||e==="delete"&&t("deletable")}function at(r,e){let{id:t,expect:o,expectCount:n,count:s}=e;if(n!==void 0&&r.executionCount!==n)return{refused:"run"};let{executionCount:i,trusted:a}=r,u={outputs:r.outputs.toJSON(),count:i,trusted:a};return r.outputs.clear(!1),r.trusted=e.trusted,r.sharedModel.updateOutputs(0,r.sharedModel.outputs.length,e.outputs),n===void 0&&r.executionState!=="running"&&(r.executionCount=null,r.executionState="running",r.executionState="idle"),r.executionCount=s,{back:{action:"show",id:t,expect:o,expectCount:s,...u}}}var dt="truffle_ring",ut=3e3;function ve(r,e){let{panel:t}=r,{sessionContext:o}=t,n=Promise.resolve(!0),s=()=>{let{context:f}=t;return f.model.collaborative?Promise.resolve(!0):f.contentsModel?.writable?(n=n.then(()=>f.save()).then(()=>!0,()=>!1),Promise.race([n,new Promise(h=>setTimeout(h,ut,!1))])):Promise.resolve(!1)},i=async f=>{let{model:h}=t.context;if(f.action!=="read"){let p=ge(h,f);return"refused"in p?p:{...p,unsaved:!await s()}}return{path:$(t),open:e.filter(()=>!0).map($),cells:he(h,f),marks:h.getMetadata(x)??[]}},a=async f=>{let{link:h}=r,p=await h?.ask({type:"take",errand:f});if(!p?.errand)return;let y;try{y=await i(p.errand)}catch(w){y={error:String(w)}}await h?.ask({type:"done",errand:f,answer:y})},u=(f,{header:h,content:p})=>{if(h.msg_type!==dt||t.isDisposed)return;let{errand:y,pages:w}=p;w.includes(r.link?.kernel.clientId??"")&&a(y)},d=new WeakSet,l=()=>{let f=o.session?.kernel;if(!f||d.has(f))return;d.add(f);let h=f.requestExecute.bind(f);f.requestExecute=(p,y,w)=>{let _e=o.session?.id??"",Ee={protocol:2,notebook:_e,path:$(t)};return h(p,y,{...w,truffle_page:Ee})}},c=()=>{r.mayHaveRuns&&r.link?.ask({type:"leaving"})};l(),o.kernelChanged.connect(l),o.iopubMessage.connect(u),window.addEventListener("pagehide",c),t.disposed.connect(()=>{c(),window.removeEventListener("pagehide",c),o.kernelChanged.disconnect(l),o.iopubMessage.disconnect(u)})}function $({context:r}){return`${ye.PageConfig.getOption("serverRoot")}/${r.localPath}`}var be=require("@lumino/widgets");var we=1e3,ct="No jobs. Start one with %%shell --bg. Kept jobs show here once the kernel has loaded truffle_magic.",_=class extends be.Widget{constructor(t,o,n){super();this.followers=t;this.notebooks=o;this.goTo=n;this.id="truffle-jobs",this.title.caption="Jobs",this.node.append(m("h2","","Jobs"),this.empty)}followers;notebooks;goTo;sections=new Map;empty=m("p","truffle-jobs-empty",ct);timer=0;onAfterShow(){this.refresh(),this.timer=window.setInterval(()=>document.hidden||this.refresh(),we)}onBeforeHide(){clearInterval(this.timer)}refresh(){for(let[t,o]of this.sections)this.followers.has(t)||(o.node.remove(),this.sections.delete(t));for(let t of this.followers){let o=this.sections.get(t)??new G(t,this.goTo);this.sections.set(t,o),o.node.parentNode||this.node.append(o.node),o.node.classList.toggle("truffle-jobs-current",t.panel===this.notebooks.currentWidget),o.refresh().then(()=>{this.empty.hidden=[...this.sections.values()].some(({node:n})=>!n.hidden)})}}},G=class{constructor(e,t){this.follower=e;this.goTo=t;this.node.hidden=!0,this.clear.title="Take ended jobs off this list. Their results and logs stay.",this.clear.onclick=()=>{e.link?.ask({type:"clearJobs"}).then(()=>this.refresh())}}follower;goTo;heading=m("h3","");list=m("ul","");clear=m("button","jp-mod-styled","Clear ended");summary=m("summary","");foreignList=m("ul","");foreign=m("details","",this.summary,this.foreignList);header=m("header","",this.heading,this.clear);node=m("section","",this.header,this.list,this.foreign);rows=new Map;askedAt=-1/0;async refresh(){if(performance.now()-this.askedAt<10*we)return;this.askedAt=performance.now();let t=(await(this.follower.mayHaveRuns?this.follower.link:void 0)?.ask({type:"jobs"}))?.jobs??[];this.askedAt=-1/0,this.heading.textContent=this.follower.panel.title.label,this.node.hidden=!t.length;for(let[n,s]of this.rows)t.some(i=>i.name===n)||(s.node.remove(),this.rows.delete(n));let o=t.filter(n=>n.foreign);this.clear.hidden=t.every(n=>n.button),this.foreign.hidden=!o.length,k(this.summary,`Other kept jobs in this folder (${o.length})`),this.fill(this.list,t.filter(n=>!n.foreign)),this.fill(this.foreignList,o)}fill(e,t){t.forEach((o,n)=>{let s=this.rows.get(o.name)??new Q(this.follower,this.goTo);this.rows.set(o.name,s),s.show(o);let i=e.children[n]??null;i!==s.node&&e.insertBefore(s.node,i)})}},Q=class{constructor(e,t){this.follower=e;this.goTo=t}follower;goTo;title=m("button","truffle-job-title");facts=m("div","truffle-job-facts");lastLine=m("div","truffle-job-line");stop=m("button","jp-mod-styled");log=m("button","jp-mod-styled","Log");node=m("li","",this.title,this.facts,this.lastLine,this.stop,this.log);show({name:e,title:t,facts:o,lastLine:n,look:s,button:i,cell:a}){let{follower:u}=this;this.node.className=`truffle-job truffle-job-${s}`,k(this.title,`${e}  ${t}`),k(this.facts,o),k(this.lastLine,n),k(this.stop,i?.label??""),this.stop.hidden=!i,this.title.title=a?"Go to its cell":"Open its log",this.title.onclick=()=>a?this.goTo(u,a):void this.openLog(e),this.log.onclick=()=>{this.openLog(e)},this.stop.onclick=()=>{u.link?.ask({type:"stopJob",job:e,kills:!!i?.kills})}}async openLog(e){let t=(await this.follower.link?.ask({type:"log",job:e}))?.log;if(t===void 0)return;let o=URL.createObjectURL(new Blob([t],{type:"text/plain;charset=utf-8"}));window.open(o),setTimeout(()=>URL.revokeObjectURL(o),6e4)}};function k(r,e){r.textContent!==e&&(r.textContent=e)}var Ce=require("@jupyterlab/cells");function xe(r){let e=new WeakSet,t=n=>{if(e.has(n)||!(0,Ce.isCodeCellModel)(n.model))return;let{outputs:s}=n.model,i=()=>{let d=Array.from({length:s.length},(l,c)=>s.get(c).metadata).map(({truffle:l})=>l).some(l=>l?.replayed!==void 0);n.toggleClass("truffle-replayed",d)};e.add(n),s.changed.connect(i,n),i()},o=()=>r.widgets.forEach(t);r.model?.cells.changed.connect(()=>queueMicrotask(o)),o()}var X=require("@jupyterlab/apputils"),Y=require("@jupyterlab/cells");var ft=8e3;function ke(r){let e=Y.CodeCell.execute,t=[],o="";Y.CodeCell.execute=async(n,s,i)=>{te();let u=[...r].find(({panel:l})=>l.sessionContext===s)?.runningCells();if(!u?.size)return e(n,s,i);let d=t;if(d.push(n),await Promise.resolve(),t===d&&(t=[]),!d.some(({model:l})=>u.has(l.id)))return e(n,s,i);if(n===d[0]){let l=d.length>1?"Nothing was run, since one of these cells is still running. Stop it, or let it end.":"This cell is still running. To run it again, stop it or let it end.";o&&X.Notification.dismiss(o),o=X.Notification.info(l,{autoClose:ft})}throw new Error("Canceled")}}var V=".truffle-tail";function Me(r){let e=new WeakMap,t=n=>n.scrollHeight-n.clientHeight,o=({target:n})=>{if(!(n instanceof Element)||!n.matches(V))return;let s=n.closest(".jp-OutputArea-child");if(!s||s.querySelectorAll(V).length>1||(e.get(s)?.disconnect(),e.delete(s),n.scrollTop>-2))return;let i=t(n)+n.scrollTop,a=new MutationObserver(()=>{let u=s.querySelector(V);u&&(u.scrollTop=i-t(u))});a.observe(s,{childList:!0,subtree:!0}),e.set(s,a)};r.addEventListener("scroll",o,{capture:!0,passive:!0})}var Ie=`.jp-OutputArea button.truffle-stop.jp-mod-styled,
.truffle-choices button.jp-mod-styled,
.jp-Cell button.truffle-fix.jp-mod-styled,
#truffle-jobs button.jp-mod-styled {
  height: 28px;
  line-height: 28px;
  letter-spacing: normal;
  background: var(--jp-layout-color2);
  color: var(--jp-ui-font-color1);
  cursor: pointer;
}

.jp-OutputArea button.truffle-stop:focus-visible,
.truffle-choices button:focus-visible,
.jp-Cell button.truffle-fix:focus-visible,
#truffle-jobs button:focus-visible {
  outline: 2px solid var(--jp-brand-color1);
}

.jp-Cell button.truffle-fix {
  margin: 4px 0 0 calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width));
}

/* It takes what is typed between a turn's end and the next cell's editor. */
body > label.truffle-steering {
  position: fixed;
  top: 0;
  opacity: 0;
  pointer-events: none;
}

.truffle-replayed .truffle-caption::after {
  content: " This run was replayed, and no model was asked.";
}

/* The boxes belong below the output, wherever their slots are. */
.jp-OutputArea:has(.truffle-question, label.truffle-steering) {
  display: flex;
  flex-direction: column;
}

.jp-OutputArea-child:has(.truffle-question) {
  order: 1;
}

.jp-OutputArea-child:has(label.truffle-steering) {
  order: 2;
}

/* Of two empty boxes, the wrong one would get the answer. */
.jp-OutputArea:has(.truffle-question) label.truffle-steering:has(:placeholder-shown:not(:focus)) {
  display: none;
}

.truffle-choices {
  display: flex;
  flex-wrap: wrap;
  gap: 8px;
  padding: 2px;
}

.truffle-choices button.jp-mod-styled.jp-mod-accept {
  background: var(--jp-accept-color-normal, var(--jp-brand-color1));
  color: white;
}

label.truffle-steering,
.truffle-question {
  display: flex;
  align-items: baseline;
  padding: 4px 0;
  white-space: pre-wrap;
}

label.truffle-steering input,
.truffle-question input {
  flex: 1;
  min-height: 24px;
  box-shadow: 0 0 0 1px var(--jp-border-color1);
}

label.truffle-steering input {
  margin: 0 0.25em;
  padding: 0 0.25em;
  border: none;
  background: inherit;
  color: var(--jp-content-font-color1);
  font: inherit;
}

label.truffle-steering input::placeholder,
.truffle-question input::placeholder {
  color: var(--jp-ui-font-color2);
  opacity: 1;
}

.truffle-question .jp-Stdin-prompt:empty {
  display: none;
}

/* The page that ran the cell may have been asked in JupyterLab's own way as well. */
.jp-OutputArea:has(.jp-Stdin) :is(.truffle-question, .truffle-choices) {
  display: none;
}

#truffle-jobs {
  display: flex;
  flex-direction: column;
  min-width: var(--jp-sidebar-min-width, 250px);
  overflow-y: auto;
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}

#truffle-jobs :is(h2, h3, summary, .truffle-jobs-empty) {
  margin: 0;
  padding: 8px 12px;
  font-size: inherit;
}

#truffle-jobs h2 {
  order: -2;
  font-size: var(--jp-ui-font-size0);
  letter-spacing: 1px;
  text-transform: uppercase;
  border-bottom: 1px solid var(--jp-border-color2);
}

.truffle-jobs-current {
  order: -1;
}

#truffle-jobs header {
  display: flex;
  align-items: center;
  padding-right: 8px;
}

#truffle-jobs h3 {
  flex: 1;
  overflow: hidden;
  text-overflow: ellipsis;
}

#truffle-jobs summary {
  border-top: 1px solid var(--jp-border-color2);
  color: var(--jp-ui-font-color2);
  cursor: pointer;
}

#truffle-jobs ul {
  margin: 0;
  padding: 0;
  list-style: none;
}

#truffle-jobs [hidden] {
  display: none;
}

.truffle-job {
  padding: 6px 12px 8px 9px;
  border-top: 1px solid var(--jp-border-color2);
  border-left: 3px solid var(--jp-border-color1);
}

.truffle-job-running {
  border-left-color: var(--jp-brand-color1);
}

.truffle-job-failed {
  border-left-color: var(--jp-error-color1);
}

.truffle-job-title,
.truffle-job-line {
  display: block;
  width: 100%;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: pre;
  font-family: var(--jp-code-font-family);
}

.truffle-job-title {
  padding: 0;
  border: 0;
  background: none;
  color: var(--jp-content-link-color);
  text-align: left;
  cursor: pointer;
}

.truffle-job-facts {
  margin: 2px 0;
  color: var(--jp-ui-font-color2);
}

.truffle-job-failed .truffle-job-facts {
  color: var(--jp-error-color1);
}

.truffle-job button.jp-mod-styled {
  margin: 4px 6px 0 0;
}
`;var je="truffle:show-jobs";function ht(r,e,t,o,n){let s=new Set,i=oe(l=>[...s].find(c=>c.follows(l)));document.head.append(m("style","",Z+Ie)),t.addFactory(i),ke(s);let a=({panel:l},c)=>{if(l.isDisposed)return;r.shell.activateById(l.id);let f=l.content.widgets.findIndex(({model:h})=>h.id===c);f<0||(l.content.activeCellIndex=f,l.content.scrollToItem(f))},u=l=>{let c=new R(l);s.add(c),l.disposed.connect(()=>s.delete(c)),l.content.rendermime.addFactory(i),c.ended.connect((f,h)=>mt(c,h,a)),ve(c,e),de(l.content),xe(l.content),ne(c),Me(l.content.node)};e.forEach(u),e.widgetAdded.connect((l,c)=>u(c));let d=new _(s,e,a);d.title.icon=Re.terminalIcon,r.shell.add(d,"right",{rank:900}),n?.add(d,d.id),r.commands.addCommand(je,{label:"Show Jobs",execute:()=>r.shell.activateById(d.id)}),o?.addItem({command:je,category:"Truffle Magic"})}function mt(r,{notice:e,cell:t},o){let{panel:n}=r,s=n.content.widgets.find(({model:c})=>c.id===t)?.node,[i,a]=[s?.getBoundingClientRect(),n.node.getBoundingClientRect()],u=n.isVisible&&!!i&&i.bottom>a.top&&i.top<a.bottom;if(!e||u&&document.hasFocus())return;let d=`${n.title.label}: ${e}`,l=[{label:"Show",callback:()=>o(r,t)}];E.Notification.info(d,{autoClose:!1,actions:l}),!document.hasFocus()&&window.Notification?.permission==="granted"&&new window.Notification(d)}var gt={id:"truffle_magic:companion",description:"Keeps Truffle Magic's cells live through a reload, and lists their jobs.",autoStart:!0,requires:[Oe.INotebookTracker,Te.IRenderMimeRegistry],optional:[E.ICommandPalette,Se.ILayoutRestorer],activate:ht},yt=gt;

    return () => module.exports;
  },
};
})();
