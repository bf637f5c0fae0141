(() => {
let scope;
(window._JUPYTERLAB ??= {})["truffle_magic"] = {
  init(shared) { scope = shared; },
  async get() {
    const loaded = {}, module = {}, require = (name) => loaded[name];
    await Promise.all(["@jupyterlab/apputils","@jupyterlab/coreutils","@jupyterlab/notebook","@jupyterlab/rendermime","@jupyterlab/services","@jupyterlab/ui-components","@lumino/signaling","@lumino/widgets"].map(async (name) => {
      loaded[name] = (await Object.values(scope[name])[0].get())();
    }));
    "use strict";var I=Object.defineProperty;var oe=Object.getOwnPropertyDescriptor;var ne=Object.getOwnPropertyNames;var ie=Object.prototype.hasOwnProperty;var se=(i,e)=>{for(var t in e)I(i,t,{get:e[t],enumerable:!0})},re=(i,e,t,o)=>{if(e&&typeof e=="object"||typeof e=="function")for(let n of ne(e))!ie.call(i,n)&&n!==t&&I(i,n,{get:()=>e[n],enumerable:!(o=oe(e,n))||o.enumerable});return i};var le=i=>re(I({},"__esModule",{value:!0}),i);var Ce={};se(Ce,{default:()=>ke});module.exports=le(Ce);var C=require("@jupyterlab/apputils"),Z=require("@jupyterlab/notebook"),ee=require("@jupyterlab/rendermime"),te=require("@jupyterlab/ui-components");var N=require("@lumino/widgets");function c(i,e,...t){let o=document.createElement(i);return o.className=e,o.append(...t),o}var x="application/vnd.truffle.controls.v1+json",j="truffle_link";function p(i){return i.metadata?.[j]}function K(i){return{safe:!0,mimeTypes:[x],defaultRank:-100,createRenderer:()=>new M(i)}}var M=class extends N.Widget{constructor(t){super();this.find=t;this.button.title="Stop this cell and all that it started",this.input.autocomplete="off"}find;button=c("button","truffle-stop jp-mod-styled");prompt=c("span","jp-Stdin-prompt");input=c("input","jp-Stdin-input");box=c("label","truffle-question",this.prompt,this.input);renderModel(t){let{run:o,button:n,question:r}=t.data[x];return n?this.showButton(o,n):r&&this.showQuestion(o,r),Promise.resolve()}showButton(t,o){this.button.textContent=o.label,this.button.onclick=()=>this.find(t)?.stop(t,o),this.button.parentNode||this.node.replaceChildren(this.button)}showQuestion(t,{number:o,prompt:n,secret:r,waiting:s}){let{input:l}=this,a=r?"password":"text";l.type!==a&&(l.value=""),l.type=a,l.placeholder=n?"":"Type a line for the command",l.ariaLabel=n||l.placeholder,this.prompt.textContent=n,l.onkeydown=u=>{u.key!=="Enter"||u.isComposing||u.shiftKey||u.ctrlKey||(u.stopPropagation(),this.find(t)?.link?.ask({type:"answer",run:t,question:o,text:l.value}),l.value="")},this.box.parentNode||this.node.replaceChildren(this.box);let d=document.activeElement?.matches("input, textarea, [contenteditable=true]");s&&!d&&this.find(t)?.holdsKernel(t)&&requestAnimationFrame(()=>l.focus({preventScroll:!0}))}};var _=require("@lumino/signaling");function O(i){return[...i.cells].filter(e=>e.type==="code")}function f({outputs:i}){return Array.from({length:i.length},(e,t)=>p(i.get(t)))}function E(i,e,t){let o=O(i),n=o.find(s=>s.id===e.cell);if(n)return n.sharedModel.getSource().trim()||n.sharedModel.setSource(e.source),n.id;let r=o.filter(s=>!t.has(s.id)&&s.sharedModel.getSource()===e.source);return r[0]&&r.length===1&&!ae(i)?r[0].id:(i.sharedModel.addCell({id:e.cell,cell_type:"code",source:e.source}),e.cell)}function ae(i){return i.nbformat>4||i.nbformatMinor>=5}function A(i,e){let t=f(i).filter(o=>o?.run===e);return t.length>0&&t.every(o=>o?.role==="final")}function W(i,e,t){let o=e.ended&&e.holdsKernel,n=f(i).filter(r=>o||r?.run===e.id);return n.length===t.length&&t.every((r,s)=>S(n[s],r))}function S(i,e){let t=p(e);return!i||!t?i===t:i.slot===t.slot&&i.version>=t.version}function B(i,e,t,o){let n=f(i),r=n.flatMap((a,d)=>a?.run===e.id?[d]:[]),s=!n.some(a=>a?.request===e.request),l=s||e.ended&&e.holdsKernel||r.length===n.length;if(l&&(i.trusted=!0),!o&&!e.ended&&!s&&r.every((a,d)=>de(n[a],t[d])))t.forEach((a,d)=>{let u=r[d];u===void 0?i.outputs.add(a):S(n[u],a)||i.outputs.set(u,a)});else{let a=l?[]:i.outputs.toJSON().filter((d,u)=>!r.includes(u));a.splice(r[0]??a.length,0,...t),J(i,a)}}function de(i,e){return!!e&&i?.slot===p(e)?.slot}function T(i,e,t){let o=s=>!!s&&s.role!=="final"&&e(s.run);if(!f(i).some(o))return;let n=[],r=i.outputs.toJSON().flatMap(s=>{let l=p(s);if(!o(l))return[s];l.epitaph&&n.push({output_type:"display_data",data:{"text/plain":t??l.epitaph},metadata:{}});let a={[j]:{...l,role:"final"}};return l.role==="body"?[{...s,metadata:a}]:[]});J(i,[...r,...n])}function J(i,e){let t=f(i),o=(s,l)=>t[l]?.role===p(s)?.role&&!!t[l]&&S(t[l],s),n=e.findIndex((s,l)=>!o(s,l)),r=n<0?e.length:n;r===0&&i.outputs.clear(!1),i.sharedModel.updateOutputs(r,i.sharedModel.outputs.length,e.slice(r))}var D=require("@jupyterlab/apputils"),H=require("@jupyterlab/coreutils"),y=require("@jupyterlab/services");var U="kernel_info_request",ue=750,P=H.PageConfig.getOption("untracked_message_types").includes(U),g=class{constructor(e,t){this.kernel=e;this.isPython=t;this.usualInterrupt=e.interrupt.bind(e),e.interrupt=()=>this.interrupt()}kernel;isPython;lastError="";usualInterrupt;async ask(e){let{kernel:t}=this;if(t.isDisposed||t.status==="dead")return null;let o=t.status==="unknown"||!P,r={...y.KernelMessage.createMessage({msgType:U,channel:"shell",session:t.clientId,content:{},metadata:{truffle:{...e,protocol:1,restate:o}}}),channel:"control"},s=t.sendControlMessage(r,!0,!0),l=await new Promise(a=>{s.onReply=({content:d})=>a(d.truffle??{}),s.done.catch(()=>a(null))});return l?.error&&l.error!==this.lastError&&(this.lastError=l.error,D.Notification.warning(l.error,{autoClose:!1})),l}async askOrInterrupt(e,t){await this.askInTime(e)===void 0&&t()&&await this.usualInterrupt()}async interrupt(){let{kernel:e}=this;if(!(e.connectionStatus==="connected"&&this.isPython()?await this.askInTime({type:"ping"}):void 0)?.interrupts)return this.usualInterrupt();e.hasPendingInput=!1,await this.ask({type:"interrupt"})}async askInTime(e){let t=this.ask(e),o=()=>Promise.race([t,new Promise(r=>setTimeout(r,ue))]),n=Promise.all([this.serverAnswers(),o()]).then(async([r])=>{let s=await o();return r?s:null});return Promise.race([t,n])}async reconnectIfLost(){let e=()=>this.kernel.connectionStatus!=="connected"&&!this.kernel.isDisposed;e()&&await this.serverAnswers()&&e()&&await this.kernel.reconnect().catch(()=>{})}serverAnswers(){let{id:e,serverSettings:t}=this.kernel;return y.KernelAPI.getKernelModel(e,t).then(Boolean,()=>!1)}};var G=1200,v=class{constructor(e,t,o){this.findCell=e;this.isShared=t;this.onSettled=o;this.giveWay()}findCell;isShared;onSettled;facts;request="";ending=!1;outdated=!0;slots=new Map;isOwn=!1;watched;painting=!1;quietAt=0;timer=0;get cell(){return this.facts&&this.findCell(this.facts.cell)}update(e){let t=p(e),o=t&&this.slots.get(t.slot);t&&!(o&&(p(o)?.version??0)>t.version)&&this.slots.set(t.slot,e)}take(e){if(this.facts?.ended)return;let t=[...this.slots.values()];this.slots.clear(),[...e.outputs,...t].forEach(o=>this.update(o)),this.facts=e,this.outdated=!1}show(){let{cell:e,facts:t}=this;if(clearTimeout(this.timer),!e||!t||this.ending&&!t.ended)return;this.watch(e);let o=t.ended?t.outputs:this.liveOutputs();if(!W(e,t,o)){let n=this.isOwn?0:this.quietAt-performance.now();if(n<=0&&(this.painting=!0,B(e,t,o,this.isShared),this.painting=!1),n>0||t.ended&&this.isShared){this.timer=window.setTimeout(()=>this.show(),n>0?n:G);return}}t.holdsKernel&&!t.ended?e.executionState!=="running"&&(e.executionState="running"):(t.holdsKernel||e.executionState!=="running")&&(e.executionCount=t.count,e.executionState="idle"),t.ended&&this.onSettled()}dispose(){clearTimeout(this.timer),this.watch(void 0)}liveOutputs(){let e=[...this.slots.values()],t=(o,n)=>n>0&&p(o)?.role==="controls";return this.isShared?[...e.filter(t),...e.filter((o,n)=>!t(o,n))]:e}watch(e){e!==this.watched&&(this.watched?.outputs?.changed.disconnect(this.giveWay),e?.outputs.changed.connect(this.giveWay),this.watched=e)}giveWay=()=>{this.isShared&&!this.painting&&(this.quietAt=performance.now()+G*(1+Math.random()/2))}};var ce=1500,pe="This output was copied from a cell that was running.";function he({header:i,content:e}){return i.msg_type!=="update_display_data"||!p(e)}var b=class{constructor(e){this.panel=e;Promise.all([e.context.ready,e.sessionContext.ready]).then(()=>this.start())}panel;link;ended=new _.Signal(this);runs=new Map;finished=new Set;seenLive=new Set;sent={};restoring=!0;listing;listAgain=!1;get mayHaveRuns(){return P&&this.isPython?!0:this.cells.some(e=>f(e).some(Boolean))}get isPython(){return["python",""].includes(this.panel.context.model.defaultKernelLanguage)}follows(e){return this.runs.has(e)}holdsKernel(e){let t=this.runs.get(e);return!!t?.facts?.holdsKernel&&!t.ending}stop(e,{kills:t}){this.link?.askOrInterrupt({type:"stop",run:e,kills:t},()=>this.holdsKernel(e))}start(){let{panel:e}=this;if(e.isDisposed)return;let{context:t,sessionContext:o}=e;o.kernelChanged.connect(this.connect,this),o.iopubMessage.connect(this.receive,this),o.connectionStatusChanged.connect(this.noteConnection,this),o.statusChanged.connect(this.noteStatus,this),t.saveState.connect(this.noteSave,this),t.model.cells.changed.connect(this.noteCells,this);let n=!1,r=setInterval(()=>{let s=this.runs.size>0&&this.link?.kernel.connectionStatus!=="connected";s&&n&&this.link?.reconnectIfLost(),n=s},ce);e.disposed.connect(()=>{clearInterval(r);for(let s of this.runs.keys())this.finish(s);_.Signal.clearData(this)}),this.connect()}connect(){let e=this.panel.sessionContext.session?.kernel;e&&e===this.link?.kernel||((this.link||!e)&&this.forgetKernel(),this.link=e?new g(e,()=>this.isPython):void 0,e?.anyMessage.connect(this.noteSent,this),this.noteConnection())}noteConnection(){for(let e of this.runs.values())e.outdated=!0;this.listing=void 0,this.link?.kernel.connectionStatus==="connected"&&this.mayHaveRuns&&this.list()}noteStatus(e,t){["restarting","autorestarting","terminating","dead"].includes(t)&&this.forgetKernel()}forgetKernel(){for(let[e,t]of this.runs)t.facts?.holdsKernel&&t.cell&&(t.cell.executionState="idle"),this.finish(e);this.listing=void 0,this.buryTheDead()}noteSent(e,{msg:t,direction:o}){if(o!=="send"||t.header.msg_type!=="execute_request")return;let n=t.metadata.cellId;if(typeof n=="string"){this.sent[n]=t.header.msg_id;for(let[r,s]of this.runs)s.facts?.cell===n&&this.finish(r)}}noteSave(e,t){if(t==="completed"&&this.runs.size+this.finished.size){let o=[...this.finished];this.link?.ask({type:"saved",notebook:this.notebookId,finished:o})}}noteCells(){setTimeout(()=>{if(!(this.panel.isDisposed||this.restoring)){for(let e of this.runs.values())e.show();this.buryTheDead()}})}receive(e,t){let{content:o,header:n,parent_header:r}=t,s="msg_id"in r?r.msg_id:"",l=p(o);if(l&&n.msg_type.endsWith("display_data")){if(this.finished.has(l.run))return;let d=!this.runs.has(l.run),u=this.runs.get(l.run)??this.add(l.run);if(this.seenLive.add(l.run),l.protocol!==1){d&&this.list();return}u.request=s,u.isOwn="session"in r&&r.session===this.link?.kernel.clientId,d&&this.isShared&&this.link?.kernel.registerMessageHook(s,he);let{data:h,metadata:m}=o;l.role==="final"?u.ending=!0:u.update({output_type:"display_data",data:h,metadata:m}),u.show(),(d||u.ending)&&this.list();return}let a=[...this.runs.values()].filter(d=>d.request===s);if(n.msg_type==="clear_output")for(let d of a)d.ending||=d.facts?.holdsKernel??!1;else n.msg_type==="status"&&"execution_state"in o?o.execution_state==="idle"&&a.length&&this.list():n.msg_type==="execute_input"&&this.runs.size&&"session"in r&&r.session!==this.link?.kernel.clientId&&this.list()}list(){if(this.listAgain=!!this.listing,this.listing)return;let e=this.listing=this.catchUp().finally(()=>{this.listing===e&&(this.listing=void 0,this.listAgain&&this.list())})}async catchUp(){let e=[...this.runs.keys()],t=await this.link?.ask({type:"list",notebook:this.notebookId,sent:this.sent});if(!t||t.error||this.panel.isDisposed)return;let o=t.runs??[];for(let s of e)o.some(l=>l.id===s)||this.finish(s);let n=new Set(o.map(s=>s.cell)),r=o.filter(s=>!this.finished.has(s.id));await Promise.all(r.map(s=>this.catchUpWith(s,n))),!this.panel.isDisposed&&(this.restoring=!1,this.buryTheDead())}async catchUpWith(e,t){let o=this.runs.get(e.id)??this.add(e.id);o.request=e.request,e.ended&&this.seenLive.delete(e.id)&&this.ended.emit(e),e.ended||this.seenLive.add(e.id);let n=this.findCell(e.cell),r=o.outdated&&o.facts;if(e.ended&&n&&A(n,e.id)&&!r&&!this.isShared)this.finish(e.id);else if(o.outdated||e.ended){let s=(await this.link?.ask({type:"fetch",run:e.id}))?.run;if(!s||this.runs.get(e.id)!==o)return;this.restoring&&s.restorable&&!this.isShared&&(s.cell=E(this.panel.context.model,s,t)),o.take({...s,cell:o.facts?.cell??s.cell}),o.show()}}add(e){let t=n=>this.findCell(n),o=new v(t,this.isShared,()=>this.finish(e));return this.runs.set(e,o),o}finish(e){this.runs.get(e)?.dispose(),this.runs.delete(e),this.finished.add(e)}buryTheDead(){for(let e of this.cells)T(e,t=>(this.runs.get(t)?.facts?.cell??e.id)!==e.id,pe),T(e,t=>!this.runs.has(t))}findCell(e){return this.cells.find(t=>t.id===e)}get cells(){return this.panel.isDisposed?[]:O(this.panel.context.model)}get isShared(){return!!this.panel.context.model.collaborative}get notebookId(){return this.panel.sessionContext.session?.id??""}};var fe=/^\s*%%(shell|agent)(?=\s|$)/,me={shell:"text/x-sh",agent:"text/x-ipythongfm"};function z(i){let e=new WeakSet,t=n=>{let r,s=()=>{if(n.isDisposed)return;let l=r;r=me[fe.exec(n.sharedModel.getSource())?.[1]??""],(r||l)&&(n.mimeType=r??i.codeMimetype)};e.add(n),n.sharedModel.changed.connect((l,a)=>a.sourceChange&&s()),n.mimeTypeChanged.connect(()=>queueMicrotask(s)),s()},o=()=>{for(let n of i.model?.cells??[])n.type==="code"&&!e.has(n)&&t(n)};i.model?.cells.changed.connect(()=>queueMicrotask(o)),o()}var $=require("@lumino/widgets");var Q=1e3,ge="No jobs. Start one with %%shell --bg. Kept jobs show here once the kernel has loaded truffle_magic.",k=class extends $.Widget{constructor(t,o){super();this.followers=t;this.goTo=o;this.id="truffle-jobs",this.title.caption="Jobs",this.node.append(c("h2","","Jobs"),this.empty)}followers;goTo;sections=new Map;empty=c("p","truffle-jobs-empty",ge);timer=0;onAfterShow(){this.refresh(),this.timer=window.setInterval(()=>document.hidden||this.refresh(),Q)}onBeforeHide(){clearInterval(this.timer)}refresh(){for(let[t,o]of this.sections)this.followers.has(t)||(o.node.remove(),this.sections.delete(t));for(let t of this.followers){let o=this.sections.get(t)??new L(t,this.goTo);this.sections.set(t,o),o.node.parentNode||this.node.append(o.node),o.refresh().then(()=>{this.empty.hidden=[...this.sections.values()].some(({node:n})=>!n.hidden)})}}},L=class{constructor(e,t){this.follower=e;this.goTo=t;this.node.hidden=!0}follower;goTo;heading=c("h3","");list=c("ul","");node=c("section","",this.heading,this.list);rows=new Map;askedAt=-1/0;async refresh(){if(performance.now()-this.askedAt<10*Q)return;this.askedAt=performance.now();let t=(await(this.follower.mayHaveRuns?this.follower.link:void 0)?.ask({type:"jobs"}))?.jobs??[];this.askedAt=-1/0,this.heading.textContent=this.follower.panel.title.label,this.node.hidden=!t.length;for(let[o,n]of this.rows)t.some(r=>r.name===o)||(n.node.remove(),this.rows.delete(o));t.forEach((o,n)=>{let r=this.rows.get(o.name)??new F(this.follower,this.goTo);this.rows.set(o.name,r),r.show(o);let s=this.list.children[n]??null;s!==r.node&&this.list.insertBefore(r.node,s)})}},F=class{constructor(e,t){this.follower=e;this.goTo=t}follower;goTo;title=c("button","truffle-job-title");facts=c("div","truffle-job-facts");lastLine=c("div","truffle-job-line");stop=c("button","jp-mod-styled");log=c("button","jp-mod-styled","Log");node=c("li","",this.title,this.facts,this.lastLine,this.stop,this.log);show({name:e,title:t,facts:o,lastLine:n,look:r,button:s,cell:l}){let{follower:a}=this;this.node.className=`truffle-job truffle-job-${r}`,w(this.title,`${e}  ${t}`),w(this.facts,o),w(this.lastLine,n),w(this.stop,s?.label??""),this.stop.hidden=!s,this.title.title=l?"Go to its cell":"Open its log",this.title.onclick=()=>l?this.goTo(a,l):void this.openLog(e),this.log.onclick=()=>{this.openLog(e)},this.stop.onclick=()=>{a.link?.ask({type:"stopJob",job:e,kills:!!s?.kills})}}async openLog(e){let t=(await this.follower.link?.ask({type:"log",job:e}))?.log;if(t===void 0)return;let o=URL.createObjectURL(new Blob([t],{type:"text/plain;charset=utf-8"}));window.open(o),setTimeout(()=>URL.revokeObjectURL(o),6e4)}};function w(i,e){i.textContent!==e&&(i.textContent=e)}var q=".truffle-tail";function Y(i){let e=new WeakMap,t=n=>n.scrollHeight-n.clientHeight,o=({target:n})=>{if(!(n instanceof Element)||!n.matches(q))return;let r=n.closest(".jp-OutputArea-child");if(!r||r.querySelectorAll(q).length>1||(e.get(r)?.disconnect(),e.delete(r),n.scrollTop>-2))return;let s=t(n)+n.scrollTop,l=new MutationObserver(()=>{let a=r.querySelector(q);a&&(a.scrollTop=s-t(a))});l.observe(r,{childList:!0,subtree:!0}),e.set(r,l)};i.addEventListener("scroll",o,{capture:!0,passive:!0})}var V=`.jp-OutputArea button.truffle-stop.jp-mod-styled,
.truffle-job button.jp-mod-styled {
  height: 28px;
  line-height: 28px;
  letter-spacing: normal;
  background: var(--jp-layout-color2);
  color: var(--jp-ui-font-color1);
  cursor: pointer;
}

.jp-OutputArea button.truffle-stop:focus-visible,
.truffle-job button:focus-visible {
  outline: 2px solid var(--jp-brand-color1);
}

/* The question belongs below the output, wherever its slot is. */
.jp-OutputArea:has(.truffle-question) {
  display: flex;
  flex-direction: column;
}

.jp-OutputArea-child:has(.truffle-question) {
  order: 1;
}

.truffle-question {
  display: flex;
  align-items: baseline;
  padding: 4px 0;
  white-space: pre-wrap;
}

.truffle-question input {
  flex: 1;
  box-shadow: 0 0 0 1px var(--jp-border-color1);
}

.truffle-question input::placeholder {
  opacity: 1;
}

/* The page that ran the cell may have been asked in JupyterLab's own way as well. */
.jp-OutputArea:has(.jp-Stdin) .truffle-question {
  display: none;
}

#truffle-jobs {
  min-width: var(--jp-sidebar-min-width, 250px);
  overflow-y: auto;
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}

#truffle-jobs :is(h2, h3, .truffle-jobs-empty) {
  margin: 0;
  padding: 8px 12px;
  font-size: inherit;
}

#truffle-jobs h2 {
  font-size: var(--jp-ui-font-size0);
  letter-spacing: 1px;
  text-transform: uppercase;
  border-bottom: 1px solid var(--jp-border-color2);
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
`;var X="truffle:show-jobs";function ve(i,e,t,o){let n=new Set,r=K(d=>[...n].find(u=>u.follows(d)));document.head.append(c("style","",V)),t.addFactory(r);let s=({panel:d},u)=>{if(d.isDisposed)return;i.shell.activateById(d.id);let h=d.content.widgets.findIndex(({model:m})=>m.id===u);h<0||(d.content.activeCellIndex=h,d.content.scrollToItem(h))},l=d=>{let u=new b(d);n.add(u),d.disposed.connect(()=>n.delete(u)),d.content.rendermime.addFactory(r),u.ended.connect((h,m)=>be(u,m,s)),z(d.content),Y(d.content.node)};e.forEach(l),e.widgetAdded.connect((d,u)=>l(u));let a=new k(n,s);a.title.icon=te.terminalIcon,i.shell.add(a,"right",{rank:900}),i.commands.addCommand(X,{label:"Show Jobs",execute:()=>i.shell.activateById(a.id)}),o?.addItem({command:X,category:"Truffle Magic"})}function be(i,{notice:e,cell:t},o){let{panel:n}=i,r=n.content.widgets.find(({model:h})=>h.id===t)?.node,[s,l]=[r?.getBoundingClientRect(),n.node.getBoundingClientRect()],a=n.isVisible&&!!s&&s.bottom>l.top&&s.top<l.bottom;if(!e||a&&document.hasFocus())return;let d=`${n.title.label}: ${e}`,u=[{label:"Show",callback:()=>o(i,t)}];C.Notification.info(d,{autoClose:!1,actions:u}),!document.hasFocus()&&window.Notification?.permission==="granted"&&new window.Notification(d)}var we={id:"truffle_magic:companion",description:"Keeps Truffle Magic's cells live through a reload, and lists their jobs.",autoStart:!0,requires:[Z.INotebookTracker,ee.IRenderMimeRegistry],optional:[C.ICommandPalette],activate:ve},ke=we;

    return () => module.exports;
  },
};
})();
