(() => {
let scope;
(window._JUPYTERLAB ??= {})["truffle_magic"] = {
  init(shared) { scope = shared; },
  async get() {
    const loaded = {}, module = {}, require = (name) => loaded[name];
    await Promise.all(["@jupyterlab/application","@jupyterlab/apputils","@jupyterlab/cells","@jupyterlab/coreutils","@jupyterlab/notebook","@jupyterlab/rendermime","@jupyterlab/services","@jupyterlab/ui-components","@lumino/signaling","@lumino/widgets"].map(async (name) => {
      loaded[name] = (await Object.values(scope[name])[0].get())();
    }));
    "use strict";var A=Object.defineProperty;var Te=Object.getOwnPropertyDescriptor;var Re=Object.getOwnPropertyNames;var _e=Object.prototype.hasOwnProperty;var Ee=(r,e)=>{for(var t in e)A(r,t,{get:e[t],enumerable:!0})},Ae=(r,e,t,o)=>{if(e&&typeof e=="object"||typeof e=="function")for(let n of Re(e))!_e.call(r,n)&&n!==t&&A(r,n,{get:()=>e[n],enumerable:!(o=Te(e,n))||o.enumerable});return r};var Le=r=>Ae(A({},"__esModule",{value:!0}),r);var ut={};Ee(ut,{default:()=>at});module.exports=Le(ut);var ke=require("@jupyterlab/application"),E=require("@jupyterlab/apputils"),Ie=require("@jupyterlab/notebook"),Me=require("@jupyterlab/rendermime"),je=require("@jupyterlab/ui-components");var X=`/* The look of a cell's output. The companion holds this sheet, and a running cell sends it too.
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
.truffle .truffle-call .truffle-output[style], .truffle > .truffle-call:nth-child(n + 30) {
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
.truffle-note, .truffle-dim, .truffle-state, .truffle-thinking { color: var(--dim); }
.truffle-success > summary > .truffle-mark { color: var(--jp-success-color1, green); }
.truffle-failed > summary > span, .truffle .truffle-error { color: var(--jp-error-color1, red); }
.truffle-interrupted > summary > span { color: var(--jp-warn-color0, darkorange); }
.truffle-running > summary > .truffle-mark { color: var(--jp-brand-color1, royalblue); }
.truffle-added, .truffle-removed { display: inline-block; width: 100%; color: inherit !important; }
.truffle-added { background: color-mix(in srgb, var(--jp-success-color1, green) 18%, #0000); }
.truffle-removed { background: color-mix(in srgb, var(--jp-error-color1, red) 18%, #0000); }
.truffle pre .k { color: var(--jp-mirror-editor-keyword-color); font-weight: bold; }
.truffle pre .s { color: var(--jp-mirror-editor-string-color); }
.truffle pre .m { color: var(--jp-mirror-editor-number-color); }
.truffle pre .c { color: var(--jp-mirror-editor-comment-color); font-style: italic; }
`;var Y=require("@lumino/widgets");function m(r,e,...t){let o=document.createElement(r);return o.className=e,o.append(...t),o}var L="application/vnd.truffle.controls.v2+json",N="truffle_link";function g(r){return r.metadata?.[N]}var Pe=50,I=new Map,M=class r{constructor(e,t){this.run=e;let{input:o}=this;o.autocomplete="off",o.dataset.lmSuppressShortcuts="true",o.oninput=()=>{let n=t(),i=n?.panel.content.widgets.find(({node:s})=>s.contains(o));n&&(this.origin={follower:n,cell:i})},o.onkeydown=n=>{n.key!=="Enter"||n.isComposing||(n.preventDefault(),n.stopPropagation(),this.send())}}run;input=m("input","");node=m("label","truffle-steering",this.input);origin;hadFocus=!1;static of(e,t){let o=I.get(e)??new r(e,t);return I.set(e,o),o}showIn(e,t){this.input.placeholder=this.input.ariaLabel=t,this.node.parentNode!==e&&e.replaceChildren(this.node)}noteFocus(){this.hadFocus=document.activeElement===this.input}leave(e){this.node.parentNode===e&&this.node.remove(),setTimeout(()=>{this.node.parentNode?this.hadFocus&&this.input.focus({preventScroll:!0}):(I.delete(this.run),this.moveDraftToCell()),this.hadFocus=!1},Pe)}async send(){let{input:e,run:t}=this,o=e.value;o.trim()&&(e.value="",!(await this.origin?.follower.link?.ask({type:"steer",run:t,text:o}))?.taken&&(e.value=`${o} ${e.value}`.trim(),I.has(t)||this.moveDraftToCell()))}moveDraftToCell(){let{input:e,origin:t}=this;if(!e.value.trim()||!t||t.follower.panel.isDisposed)return;let o=t.follower.panel.content,i=o.widgets.findIndex(u=>u===t.cell)+1||o.widgets.length,s=`%%agent
${e.value}`;e.value="",o.model?.sharedModel.insertCell(i,{cell_type:"code",source:s});let a=o.widgets[i];!this.hadFocus||!a||(o.activeCellIndex=i,a.ready.then(()=>{o.mode="edit",a.editor?.focus(),a.editor?.setCursorPosition({line:1,column:a.editor.getLine(1)?.length??0})}))}};var Fe="",Ke=["Shift","Control","Alt","Meta"],j=!0;function V(){j=!1}function Z(r){return addEventListener("keydown",({key:e})=>j||=!Ke.includes(e),!0),addEventListener("pointerdown",()=>j=!0,!0),{safe:!0,mimeTypes:[L],defaultRank:-100,createRenderer:()=>new F(r)}}var F=class extends Y.Widget{constructor(t){super();this.find=t;this.button.title="Stop this cell and all that it started",this.input.autocomplete="off",this.input.dataset.lmSuppressShortcuts="true"}find;button=m("button","truffle-stop jp-mod-styled");prompt=m("span","jp-Stdin-prompt");input=m("input","jp-Stdin-input");box=m("label","truffle-question",this.prompt,this.input);choices=m("div","truffle-choices");steering;renderModel(t){let{run:o,button:n,question:i,holdsUp:s,steering:a}=t.data[L];return n?this.showButton(o,n):i?this.showQuestion(o,i,!!s):a&&(this.steering=M.of(o,()=>this.find(o)),this.steering.showIn(this.node,a)),Promise.resolve()}dispose(){this.isDisposed||(this.node.isConnected&&this.steering?.noteFocus(),this.steering?.leave(this.node)),super.dispose()}onBeforeDetach(){this.steering?.noteFocus()}showButton(t,o){this.button.textContent=o.label,this.button.onclick=()=>this.find(t)?.stop(t,o),this.button.parentNode||this.node.replaceChildren(this.button)}showQuestion(t,o,n){let{number:i,prompt:s,secret:a,waiting:u,approval:d}=o,{input:l}=this,p=a?"password":"text";l.type!==p&&(l.value=""),l.type=p,l.placeholder=d?"Reason to refuse":"Type a line. Ctrl+D ends the input.",l.ariaLabel=s||l.placeholder,this.prompt.textContent=d?s:"";let c=(f,y=!1)=>{this.find(t)?.link?.ask({type:"answer",run:t,question:i,text:f,refuses:y}),l.value=""};l.onkeydown=f=>{let y=f.ctrlKey&&f.key==="d"&&!d;f.isComposing||!(y||f.key==="Enter")||(f.preventDefault(),f.stopPropagation(),y?c(l.value+Fe):(l.value||!(f.shiftKey||f.ctrlKey||f.metaKey||f.altKey))&&c(l.value))};let h=[P("Allow","jp-mod-accept",()=>c("y")),P("Allow all in this cell","",()=>c("all")),P("Refuse","",()=>c(l.value,!0))];this.choices.replaceChildren(...d?h:[]),this.box.parentNode||this.node.replaceChildren(this.box,this.choices),u&&n&&requestAnimationFrame(()=>this.takeFocus())}takeFocus(){document.activeElement?.matches("input, textarea, [contenteditable=true]")&&j||this.input.focus({preventScroll:!0})}};function P(r,e,t){let o=m("button",`jp-mod-styled ${e}`,r);return o.onclick=({detail:n})=>n>1||t(),o}var B=require("@lumino/signaling");function K(r){return[...r.cells].filter(e=>e.type==="code")}function b({outputs:r}){return Array.from({length:r.length},(e,t)=>g(r.get(t)))}function ee(r,e,t){let o=K(r),n=o.find(s=>s.id===e.cell);if(n)return n.sharedModel.getSource().trim()||n.sharedModel.setSource(e.source),n.id;let i=o.filter(s=>!t.has(s.id)&&s.sharedModel.getSource()===e.source);return i[0]&&i.length===1&&!qe(r)?i[0].id:(r.sharedModel.addCell({id:e.cell,cell_type:"code",source:e.source}),e.cell)}function qe(r){return r.nbformat>4||r.nbformatMinor>=5}function te(r,e){let t=b(r).filter(o=>o?.run===e);return t.length>0&&t.every(o=>o?.role==="final")}function oe(r,e,t){let o=e.ended&&e.holdsKernel,n=b(r).filter(i=>o||i?.run===e.id);return n.length===t.length&&t.every((i,s)=>q(n[s],i))}function q(r,e){let t=g(e);return!r||!t?r===t:r.slot===t.slot&&r.version>=t.version}function ne(r,e,t,o){let n=b(r),i=n.flatMap((u,d)=>u?.run===e.id?[d]:[]),s=!n.some(u=>u?.request===e.request),a=s||e.ended&&e.holdsKernel||i.length===n.length;if(a&&(r.trusted=!0),!o&&!e.ended&&!s&&i.every((u,d)=>He(n[u],t[d])))t.forEach((u,d)=>{let l=i[d];l===void 0?r.outputs.add(u):q(n[l],u)||r.outputs.set(l,u)});else{let u=a?[]:r.outputs.toJSON().filter((d,l)=>!i.includes(l));u.splice(i[0]??u.length,0,...t),re(r,u)}}function He(r,e){return!!e&&r?.slot===g(e)?.slot}function H(r,e,t){let o=s=>!!s&&s.role!=="final"&&e(s.run);if(!b(r).some(o))return;let n=[],i=r.outputs.toJSON().flatMap(s=>{let a=g(s);if(!o(a))return[s];a.epitaph&&n.push({output_type:"display_data",data:{"text/plain":t??a.epitaph},metadata:{}});let u={[N]:{...a,role:"final"}};return a.role==="body"?[{...s,metadata:u}]:[]});re(r,[...i,...n])}function re(r,e){let t=b(r),o=(s,a)=>t[a]?.role===g(s)?.role&&!!t[a]&&q(t[a],s),n=e.findIndex((s,a)=>!o(s,a)),i=n<0?e.length:n;i===0&&r.outputs.clear(!1),r.sharedModel.updateOutputs(i,r.sharedModel.outputs.length,e.slice(i))}var D=/^\s*%%(shell|agent)(?=\s|$)/,De={shell:"text/x-sh",agent:"text/x-ipythongfm"};function ie(r){let e=new WeakSet,t=n=>{let i,s=()=>{if(n.isDisposed)return;let a=i;i=De[D.exec(n.sharedModel.getSource())?.[1]??""],(i||a)&&(n.mimeType=i??r.codeMimetype)};e.add(n),n.sharedModel.changed.connect((a,u)=>u.sourceChange&&s()),n.mimeTypeChanged.connect(()=>queueMicrotask(s)),s()},o=()=>{for(let n of r.model?.cells??[])n.type==="code"&&!e.has(n)&&t(n)};r.model?.cells.changed.connect(()=>queueMicrotask(o)),o()}var se=require("@jupyterlab/apputils"),le=require("@jupyterlab/coreutils"),O=require("@jupyterlab/services");var ae="kernel_info_request",Ue=750,U=le.PageConfig.getOption("untracked_message_types").includes(ae),S=class{constructor(e,t){this.kernel=e;this.isPython=t;this.usualInterrupt=e.interrupt.bind(e),e.interrupt=()=>this.interrupt()}kernel;isPython;lastError="";usualInterrupt;async ask(e){let{kernel:t}=this;if(t.isDisposed||t.status==="dead")return null;let o=t.status==="unknown"||!U,i={...O.KernelMessage.createMessage({msgType:ae,channel:"shell",session:t.clientId,content:{},metadata:{truffle:{...e,protocol:2,restate:o}}}),channel:"control"},s=t.sendControlMessage(i,!0,!0),a=await new Promise(u=>{s.onReply=({content:d})=>u(d.truffle??{}),s.done.catch(()=>u(null))});return a?.error&&a.error!==this.lastError&&(this.lastError=a.error,se.Notification.warning(a.error,{autoClose:!1})),a}async askOrInterrupt(e,t){await this.askInTime(e)===void 0&&t()&&await this.usualInterrupt()}async interrupt(){let{kernel:e}=this;if(!(e.connectionStatus==="connected"&&this.isPython()?await this.askInTime({type:"ping"}):void 0)?.interrupts)return this.usualInterrupt();e.hasPendingInput=!1,await this.ask({type:"interrupt"})}async askInTime(e){let t=this.ask(e),o=()=>Promise.race([t,new Promise(i=>setTimeout(i,Ue))]),n=Promise.all([this.serverAnswers(),o()]).then(async([i])=>{let s=await o();return i?s:null});return Promise.race([t,n])}async reconnectIfLost(){let e=()=>this.kernel.connectionStatus!=="connected"&&!this.kernel.isDisposed;e()&&await this.serverAnswers()&&e()&&await this.kernel.reconnect().catch(()=>{})}serverAnswers(){let{id:e,serverSettings:t}=this.kernel;return O.KernelAPI.getKernelModel(e,t).then(Boolean,()=>!1)}};var ue=1200,T=class{constructor(e,t,o){this.findCell=e;this.isShared=t;this.onSettled=o;this.giveWay()}findCell;isShared;onSettled;facts;request="";ending=!1;outdated=!0;slots=new Map;isOwn=!1;watched;painting=!1;quietAt=0;timer=0;get cell(){return this.facts&&this.findCell(this.facts.cell)}update(e){let t=g(e),o=t&&this.slots.get(t.slot);t&&!(o&&(g(o)?.version??0)>t.version)&&this.slots.set(t.slot,e)}take(e){if(this.facts?.ended)return;let t=[...this.slots.values()];this.slots.clear(),[...e.outputs,...t].forEach(o=>this.update(o)),this.facts=e,this.outdated=!1}show(){let{cell:e,facts:t}=this;if(clearTimeout(this.timer),!e||!t||this.ending&&!t.ended)return;this.watch(e);let o=t.ended?t.outputs:this.liveOutputs();if(!oe(e,t,o)){let n=this.isOwn?0:this.quietAt-performance.now();if(n<=0&&(this.painting=!0,ne(e,t,o,this.isShared),this.painting=!1),n>0||t.ended&&this.isShared){this.timer=window.setTimeout(()=>this.show(),n>0?n:ue);return}}t.holdsKernel&&!t.ended?e.executionState!=="running"&&(e.executionState="running"):(t.holdsKernel||e.executionState!=="running")&&(e.executionCount=t.count,e.executionState="idle"),t.ended&&this.onSettled()}dispose(){clearTimeout(this.timer),this.watch(void 0)}liveOutputs(){let e=[...this.slots.values()],t=(o,n)=>n>0&&g(o)?.role==="controls";return this.isShared?[...e.filter(t),...e.filter((o,n)=>!t(o,n))]:e}watch(e){e!==this.watched&&(this.watched?.outputs?.changed.disconnect(this.giveWay),e?.outputs.changed.connect(this.giveWay),this.watched=e)}giveWay=()=>{this.isShared&&!this.painting&&(this.quietAt=performance.now()+ue*(1+Math.random()/2))}};var Be=1500,Je="This output was copied from a cell that was running.";function We({header:r,content:e}){return r.msg_type!=="update_display_data"||!g(e)}var R=class{constructor(e){this.panel=e;Promise.all([e.context.ready,e.sessionContext.ready]).then(()=>this.start())}panel;link;ended=new B.Signal(this);runs=new Map;finished=new Set;seenLive=new Set;sent={};replaced=new Set;restoring=!0;listing;listAgain=!1;get mayHaveRuns(){return U&&this.isPython?!0:this.cells.some(e=>b(e).some(Boolean))}get isPython(){return["python",""].includes(this.panel.context.model.defaultKernelLanguage)}follows(e){return this.runs.has(e)}runningCells(){let e=[...this.runs.values()].filter(n=>!n.ending&&!n.facts?.ended),t=new Set(e.flatMap(({facts:n})=>n?.blocksCell?[n.cell]:[])),o=this.link?.kernel.status==="busy";for(let n of this.cells){if(n.executionState!=="running")continue;(b(n).some(s=>e.some(a=>a===this.runs.get(s?.run??"")))||o&&D.test(n.sharedModel.getSource()))&&t.add(n.id)}return t}holdsKernel(e){let t=this.runs.get(e);return!!t?.facts?.holdsKernel&&!t.ending}stop(e,{kills:t}){this.link?.askOrInterrupt({type:"stop",run:e,kills:t},()=>this.holdsKernel(e))}start(){let{panel:e}=this;if(e.isDisposed)return;let{context:t,sessionContext:o}=e;o.kernelChanged.connect(this.connect,this),o.iopubMessage.connect(this.receive,this),o.connectionStatusChanged.connect(this.noteConnection,this),o.statusChanged.connect(this.noteStatus,this),t.saveState.connect(this.noteSave,this),t.model.cells.changed.connect(this.noteCells,this);let n=!1,i=setInterval(()=>{let s=this.runs.size>0&&this.link?.kernel.connectionStatus!=="connected";s&&n&&this.link?.reconnectIfLost(),n=s},Be);e.disposed.connect(()=>{clearInterval(i);for(let s of this.runs.keys())this.finish(s);B.Signal.clearData(this)}),this.connect()}connect(){let e=this.panel.sessionContext.session?.kernel;e&&e===this.link?.kernel||((this.link||!e)&&this.forgetKernel(),this.link=e?new S(e,()=>this.isPython):void 0,e?.anyMessage.connect(this.noteSent,this),this.noteConnection())}noteConnection(){for(let e of this.runs.values())e.outdated=!0;this.listing=void 0,this.link?.kernel.connectionStatus==="connected"&&this.mayHaveRuns&&this.list()}noteStatus(e,t){["restarting","autorestarting","terminating","dead"].includes(t)&&this.forgetKernel()}forgetKernel(){for(let[e,t]of this.runs)t.facts?.holdsKernel&&t.cell&&(t.cell.executionState="idle"),this.finish(e);this.listing=void 0,this.buryTheDead()}noteSent(e,{msg:t,direction:o}){if(o!=="send"||t.header.msg_type!=="execute_request")return;let n=t.metadata.cellId;if(typeof n!="string")return;let i=this.sent[n];i&&this.replaced.add(i),this.sent[n]=t.header.msg_id;for(let[s,a]of this.runs)(a.facts?.cell===n||a.request===i)&&this.finish(s)}noteSave(e,t){if(t==="completed"&&this.runs.size+this.finished.size){let o=[...this.finished];this.link?.ask({type:"saved",notebook:this.notebookId,finished:o})}}noteCells(){setTimeout(()=>{if(!(this.panel.isDisposed||this.restoring)){for(let e of this.runs.values())e.show();this.buryTheDead()}})}receive(e,t){let{content:o,header:n,parent_header:i}=t,s="msg_id"in i?i.msg_id:"",a=g(o);if(a&&n.msg_type.endsWith("display_data")){if(this.finished.has(a.run)||this.replaced.has(s))return;let d=!this.runs.has(a.run),l=this.runs.get(a.run)??this.add(a.run);if(this.seenLive.add(a.run),a.protocol!==2){d&&this.list();return}l.request=s,l.isOwn="session"in i&&i.session===this.link?.kernel.clientId,d&&this.isShared&&this.link?.kernel.registerMessageHook(s,We);let{data:p,metadata:c}=o;a.role==="final"?l.ending=!0:l.update({output_type:"display_data",data:p,metadata:c}),l.show(),(d||l.ending)&&this.list();return}let u=[...this.runs.values()].filter(d=>d.request===s);if(n.msg_type==="clear_output")for(let d of u)d.ending||=d.facts?.holdsKernel??!1;else n.msg_type==="status"&&"execution_state"in o?o.execution_state==="idle"&&u.length&&this.list():n.msg_type==="execute_input"&&this.runs.size&&"session"in i&&i.session!==this.link?.kernel.clientId&&this.list()}list(){if(this.listAgain=!!this.listing,this.listing)return;let e=this.listing=this.catchUp().finally(()=>{this.listing===e&&(this.listing=void 0,this.listAgain&&this.list())})}async catchUp(){let e=[...this.runs.keys()],t=await this.link?.ask({type:"list",notebook:this.notebookId,sent:this.sent});if(!t||t.error||this.panel.isDisposed)return;let o=t.runs??[];for(let s of e)o.some(a=>a.id===s)||this.finish(s);let n=new Set(o.map(s=>s.cell)),i=o.filter(({id:s,request:a})=>!this.finished.has(s)&&!this.replaced.has(a));await Promise.all(i.map(s=>this.catchUpWith(s,n))),!this.panel.isDisposed&&(this.restoring=!1,this.buryTheDead())}async catchUpWith(e,t){let o=this.runs.get(e.id)??this.add(e.id);o.request=e.request,e.ended&&this.seenLive.delete(e.id)&&this.ended.emit(e),e.ended||this.seenLive.add(e.id);let n=this.findCell(e.cell),i=o.outdated&&o.facts;if(e.ended&&n&&te(n,e.id)&&!i&&!this.isShared)this.finish(e.id);else if(o.outdated||e.ended){let s=(await this.link?.ask({type:"fetch",run:e.id}))?.run;if(!s||this.runs.get(e.id)!==o)return;this.restoring&&s.restorable&&!this.isShared&&(s.cell=ee(this.panel.context.model,s,t)),o.take({...s,cell:o.facts?.cell??s.cell}),o.show()}}add(e){let t=n=>this.findCell(n),o=new T(t,this.isShared,()=>this.finish(e));return this.runs.set(e,o),o}finish(e){this.runs.get(e)?.dispose(),this.runs.delete(e),this.finished.add(e)}buryTheDead(){for(let e of this.cells)H(e,t=>(this.runs.get(t)?.facts?.cell??e.id)!==e.id,Je),H(e,t=>!this.runs.has(t))}findCell(e){return this.cells.find(t=>t.id===e)}get cells(){return this.panel.isDisposed?[]:K(this.panel.context.model)}get isShared(){return!!this.panel.context.model.collaborative}get notebookId(){return this.panel.sessionContext.session?.id??""}};var fe=require("@jupyterlab/coreutils");var ze=`
[\u2026]
`;function v(r){return r.type==="code"}function de(r,{chosen:e,above:t,own:o}){let n=[...r.cells],i=n.findIndex(({id:l})=>l===o),s=n.slice(0,Math.max(i,0)).filter(v).reverse(),a=[...n.filter(({id:l})=>e.includes(l)),...s.slice(0,t)],u={chars:4e6},d=new Map(a.map(l=>[l,v(l)?$e(l,u):[]]));return n.map(l=>{let p=l.sharedModel.getSource(),c=Math.floor(1e6/n.length),h=d.has(l)?Math.max(c,5e5):c,f=v(l)?l.outputs.length:0;return{id:l.id,kind:l.type,source:p.slice(0,h),whole:p.length<=h,count:v(l)?l.executionCount:null,output_count:f,failed:v(l)&&f>0&&l.outputs.get(f-1).type==="error",outputs:d.get(l)??null}})}function $e({outputs:r},e){let t=(a,u)=>{let l=Array.isArray(a)&&!u.endsWith("json")?a.join(u==="traceback"?`
`:""):a,p=typeof l=="string",c=p&&!u.startsWith("image/")?Ge(l):l,h=JSON.stringify(c??null).length;return h>e.chars?p?"":{}:(e.chars-=h,c)},o=a=>{let{data:u,text:d,traceback:l,evalue:p}=a,c=Object.entries(u??{}).map(([h,f])=>[h,t(f,h)]);return{...a,...u&&{data:Object.fromEntries(c)},...d&&{text:t(d,"text")},...p&&{evalue:t(p,"text")},...l&&{traceback:[t(l,"traceback")]}}},n=[...Array(r.length).keys()],i=n.splice(10,r.length-20),s=n.map(a=>o(r.get(a).toJSON()));if(i.length){let a=`[${i.length} more outputs]
`;s.splice(10,0,{output_type:"stream",name:"stdout",text:a})}return s}function Ge(r){return r.length<=1e5?r:r.slice(0,1e5/2)+ze+r.slice(-1e5/2)}var x="truffle_changes",Qe=8e6,Xe=["trusted","collapsed","scrolled","execution"];function pe(r,e){let t=Ye(r,e);if("refused"in t)return t;if(e.mark??e.unmark){let i=r.getMetadata(x),s=(Array.isArray(i)?i:[]).filter(a=>a!==e.mark&&a!==e.unmark);e.mark&&s.push(e.mark),s.length?r.setMetadata(x,s):r.deleteMetadata(x)}let{back:o}=t;if(ce(o))return t;if(o?.action!=="insert"&&o?.action!=="convert")return{};let n={...o,cell:{...o.cell,outputs:[]}};return ce(n)?{back:n,bare:!0}:{}}function ce(r){return new Blob([JSON.stringify(r)]).size<=Qe}function Ye(r,e){let{id:t}=e,o=[...r.cells],n=o.findIndex(d=>d.id===t),i=o[n];if(e.action==="insert"){if(i)return{refused:"present"};let d=o.map(f=>f.id),l=[e.after??"",...e.orAfter??[]].find(f=>d.includes(f)),p=e.after===null||e.orAfter?0:o.length,c=l===void 0?p:d.indexOf(l)+1,h=r.sharedModel.insertCell(c,{...e.cell,id:t});return{back:{action:"delete",id:t,expect:h.getSource()}}}if(!i)return{refused:"missing"};if(i.sharedModel.getSource()!==e.expect)return{refused:"changed"};if(e.action==="show")return v(i)?Ze(i,e):{refused:"changed"};if(Ve(i,e.action))return{refused:"locked"};if(e.action==="replace")return i.sharedModel.setSource(e.source),{back:{action:"replace",id:t,expect:e.source,source:e.expect}};let s=i.toJSON();if(e.action==="convert"){if(i.type!==e.expectKind)return{refused:"changed"};let d=Object.entries(s.metadata).filter(([h])=>!Xe.includes(h)),l={...Object.fromEntries(d),...e.cell.metadata};r.sharedModel.deleteCell(n);let p=r.sharedModel.insertCell(n,{...e.cell,id:t,metadata:l}),c={expect:p.getSource(),expectKind:p.cell_type};return{back:{action:"convert",id:t,...c,cell:s}}}let[a=null,...u]=o.slice(0,n).map(d=>d.id).reverse();return r.sharedModel.deleteCell(n),{back:{action:"insert",id:t,after:a,orAfter:u,cell:s}}}function Ve(r,e){let t=o=>r.getMetadata(o)===!1;return t("editable")||e==="delete"&&t("deletable")}function Ze(r,e){let{id:t,expect:o,expectCount:n,count:i}=e;if(n!==void 0&&r.executionCount!==n)return{refused:"run"};let{executionCount:s,trusted:a}=r,u={outputs:r.outputs.toJSON(),count:s,trusted:a};return r.outputs.clear(!1),r.trusted=e.trusted,r.sharedModel.updateOutputs(0,r.sharedModel.outputs.length,e.outputs),n===void 0&&r.executionState!=="running"&&(r.executionCount=null,r.executionState="running",r.executionState="idle"),r.executionCount=i,{back:{action:"show",id:t,expect:o,expectCount:i,...u}}}var et="truffle_ring",tt=3e3;function he(r,e){let{panel:t}=r,{sessionContext:o}=t,n=Promise.resolve(!0),i=()=>{let{context:c}=t;return c.model.collaborative?Promise.resolve(!0):c.contentsModel?.writable?(n=n.then(()=>c.save()).then(()=>!0,()=>!1),Promise.race([n,new Promise(h=>setTimeout(h,tt,!1))])):Promise.resolve(!1)},s=async c=>{let{model:h}=t.context;if(c.action!=="read"){let f=pe(h,c);return"refused"in f?f:{...f,unsaved:!await i()}}return{path:J(t),open:e.filter(()=>!0).map(J),cells:de(h,c),marks:h.getMetadata(x)??[]}},a=async c=>{let{link:h}=r,f=await h?.ask({type:"take",errand:c});if(!f?.errand)return;let y;try{y=await s(f.errand)}catch(w){y={error:String(w)}}await h?.ask({type:"done",errand:c,answer:y})},u=(c,{header:h,content:f})=>{if(h.msg_type!==et||t.isDisposed)return;let{errand:y,pages:w}=f;w.includes(r.link?.kernel.clientId??"")&&a(y)},d=new WeakSet,l=()=>{let c=o.session?.kernel;if(!c||d.has(c))return;d.add(c);let h=c.requestExecute.bind(c);c.requestExecute=(f,y,w)=>{let Se=o.session?.id??"",Oe={protocol:2,notebook:Se,path:J(t)};return h(f,y,{...w,truffle_page:Oe})}},p=()=>{r.mayHaveRuns&&r.link?.ask({type:"leaving"})};l(),o.kernelChanged.connect(l),o.iopubMessage.connect(u),window.addEventListener("pagehide",p),t.disposed.connect(()=>{p(),window.removeEventListener("pagehide",p),o.kernelChanged.disconnect(l),o.iopubMessage.disconnect(u)})}function J({context:r}){return`${fe.PageConfig.getOption("serverRoot")}/${r.localPath}`}var me=require("@lumino/widgets");var ge=1e3,ot="No jobs. Start one with %%shell --bg. Kept jobs show here once the kernel has loaded truffle_magic.",_=class extends me.Widget{constructor(t,o,n){super();this.followers=t;this.notebooks=o;this.goTo=n;this.id="truffle-jobs",this.title.caption="Jobs",this.node.append(m("h2","","Jobs"),this.empty)}followers;notebooks;goTo;sections=new Map;empty=m("p","truffle-jobs-empty",ot);timer=0;onAfterShow(){this.refresh(),this.timer=window.setInterval(()=>document.hidden||this.refresh(),ge)}onBeforeHide(){clearInterval(this.timer)}refresh(){for(let[t,o]of this.sections)this.followers.has(t)||(o.node.remove(),this.sections.delete(t));for(let t of this.followers){let o=this.sections.get(t)??new W(t,this.goTo);this.sections.set(t,o),o.node.parentNode||this.node.append(o.node),o.node.classList.toggle("truffle-jobs-current",t.panel===this.notebooks.currentWidget),o.refresh().then(()=>{this.empty.hidden=[...this.sections.values()].some(({node:n})=>!n.hidden)})}}},W=class{constructor(e,t){this.follower=e;this.goTo=t;this.node.hidden=!0,this.clear.title="Take ended jobs off this list. Their results and logs stay.",this.clear.onclick=()=>{e.link?.ask({type:"clearJobs"}).then(()=>this.refresh())}}follower;goTo;heading=m("h3","");list=m("ul","");clear=m("button","jp-mod-styled","Clear ended");summary=m("summary","");foreignList=m("ul","");foreign=m("details","",this.summary,this.foreignList);header=m("header","",this.heading,this.clear);node=m("section","",this.header,this.list,this.foreign);rows=new Map;askedAt=-1/0;async refresh(){if(performance.now()-this.askedAt<10*ge)return;this.askedAt=performance.now();let t=(await(this.follower.mayHaveRuns?this.follower.link:void 0)?.ask({type:"jobs"}))?.jobs??[];this.askedAt=-1/0,this.heading.textContent=this.follower.panel.title.label,this.node.hidden=!t.length;for(let[n,i]of this.rows)t.some(s=>s.name===n)||(i.node.remove(),this.rows.delete(n));let o=t.filter(n=>n.foreign);this.clear.hidden=t.every(n=>n.button),this.foreign.hidden=!o.length,k(this.summary,`Other kept jobs in this folder (${o.length})`),this.fill(this.list,t.filter(n=>!n.foreign)),this.fill(this.foreignList,o)}fill(e,t){t.forEach((o,n)=>{let i=this.rows.get(o.name)??new z(this.follower,this.goTo);this.rows.set(o.name,i),i.show(o);let s=e.children[n]??null;s!==i.node&&e.insertBefore(i.node,s)})}},z=class{constructor(e,t){this.follower=e;this.goTo=t}follower;goTo;title=m("button","truffle-job-title");facts=m("div","truffle-job-facts");lastLine=m("div","truffle-job-line");stop=m("button","jp-mod-styled");log=m("button","jp-mod-styled","Log");node=m("li","",this.title,this.facts,this.lastLine,this.stop,this.log);show({name:e,title:t,facts:o,lastLine:n,look:i,button:s,cell:a}){let{follower:u}=this;this.node.className=`truffle-job truffle-job-${i}`,k(this.title,`${e}  ${t}`),k(this.facts,o),k(this.lastLine,n),k(this.stop,s?.label??""),this.stop.hidden=!s,this.title.title=a?"Go to its cell":"Open its log",this.title.onclick=()=>a?this.goTo(u,a):void this.openLog(e),this.log.onclick=()=>{this.openLog(e)},this.stop.onclick=()=>{u.link?.ask({type:"stopJob",job:e,kills:!!s?.kills})}}async openLog(e){let t=(await this.follower.link?.ask({type:"log",job:e}))?.log;if(t===void 0)return;let o=URL.createObjectURL(new Blob([t],{type:"text/plain;charset=utf-8"}));window.open(o),setTimeout(()=>URL.revokeObjectURL(o),6e4)}};function k(r,e){r.textContent!==e&&(r.textContent=e)}var ye=require("@jupyterlab/cells");function be(r){let e=new WeakSet,t=n=>{if(e.has(n)||!(0,ye.isCodeCellModel)(n.model))return;let{outputs:i}=n.model,s=()=>{let d=Array.from({length:i.length},(l,p)=>i.get(p).metadata).map(({truffle:l})=>l).some(l=>l?.replayed!==void 0);n.toggleClass("truffle-replayed",d)};e.add(n),i.changed.connect(s,n),s()},o=()=>r.widgets.forEach(t);r.model?.cells.changed.connect(()=>queueMicrotask(o)),o()}var $=require("@jupyterlab/apputils"),G=require("@jupyterlab/cells");var nt=8e3;function ve(r){let e=G.CodeCell.execute,t=[],o="";G.CodeCell.execute=async(n,i,s)=>{V();let u=[...r].find(({panel:l})=>l.sessionContext===i)?.runningCells();if(!u?.size)return e(n,i,s);let d=t;if(d.push(n),await Promise.resolve(),t===d&&(t=[]),!d.some(({model:l})=>u.has(l.id)))return e(n,i,s);if(n===d[0]){let l=d.length>1?"Nothing was run, since one of these cells is still running. Stop it, or let it end.":"This cell is still running. To run it again, stop it or let it end.";o&&$.Notification.dismiss(o),o=$.Notification.info(l,{autoClose:nt})}throw new Error("Canceled")}}var Q=".truffle-tail";function we(r){let e=new WeakMap,t=n=>n.scrollHeight-n.clientHeight,o=({target:n})=>{if(!(n instanceof Element)||!n.matches(Q))return;let i=n.closest(".jp-OutputArea-child");if(!i||i.querySelectorAll(Q).length>1||(e.get(i)?.disconnect(),e.delete(i),n.scrollTop>-2))return;let s=t(n)+n.scrollTop,a=new MutationObserver(()=>{let u=i.querySelector(Q);u&&(u.scrollTop=s-t(u))});a.observe(i,{childList:!0,subtree:!0}),e.set(i,a)};r.addEventListener("scroll",o,{capture:!0,passive:!0})}var Ce=`.jp-OutputArea button.truffle-stop.jp-mod-styled,
.truffle-choices button.jp-mod-styled,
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
#truffle-jobs button:focus-visible {
  outline: 2px solid var(--jp-brand-color1);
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
`;var xe="truffle:show-jobs";function it(r,e,t,o,n){let i=new Set,s=Z(l=>[...i].find(p=>p.follows(l)));document.head.append(m("style","",X+Ce)),t.addFactory(s),ve(i);let a=({panel:l},p)=>{if(l.isDisposed)return;r.shell.activateById(l.id);let c=l.content.widgets.findIndex(({model:h})=>h.id===p);c<0||(l.content.activeCellIndex=c,l.content.scrollToItem(c))},u=l=>{let p=new R(l);i.add(p),l.disposed.connect(()=>i.delete(p)),l.content.rendermime.addFactory(s),p.ended.connect((c,h)=>st(p,h,a)),he(p,e),ie(l.content),be(l.content),we(l.content.node)};e.forEach(u),e.widgetAdded.connect((l,p)=>u(p));let d=new _(i,e,a);d.title.icon=je.terminalIcon,r.shell.add(d,"right",{rank:900}),n?.add(d,d.id),r.commands.addCommand(xe,{label:"Show Jobs",execute:()=>r.shell.activateById(d.id)}),o?.addItem({command:xe,category:"Truffle Magic"})}function st(r,{notice:e,cell:t},o){let{panel:n}=r,i=n.content.widgets.find(({model:p})=>p.id===t)?.node,[s,a]=[i?.getBoundingClientRect(),n.node.getBoundingClientRect()],u=n.isVisible&&!!s&&s.bottom>a.top&&s.top<a.bottom;if(!e||u&&document.hasFocus())return;let d=`${n.title.label}: ${e}`,l=[{label:"Show",callback:()=>o(r,t)}];E.Notification.info(d,{autoClose:!1,actions:l}),!document.hasFocus()&&window.Notification?.permission==="granted"&&new window.Notification(d)}var lt={id:"truffle_magic:companion",description:"Keeps Truffle Magic's cells live through a reload, and lists their jobs.",autoStart:!0,requires:[Ie.INotebookTracker,Me.IRenderMimeRegistry],optional:[E.ICommandPalette,ke.ILayoutRestorer],activate:it},at=lt;

    return () => module.exports;
  },
};
})();
