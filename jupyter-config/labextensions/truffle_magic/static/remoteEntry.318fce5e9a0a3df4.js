(() => {
let scope;
(window._JUPYTERLAB ??= {})["truffle_magic"] = {
  init(shared) { scope = shared; },
  async get() {
    const loaded = {}, module = {}, require = (name) => loaded[name];
    await Promise.all(["@jupyterlab/apputils","@jupyterlab/coreutils","@jupyterlab/notebook","@jupyterlab/rendermime","@jupyterlab/services","@jupyterlab/ui-components","@lumino/signaling","@lumino/widgets"].map(async (name) => {
      loaded[name] = (await Object.values(scope[name])[0].get())();
    }));
    "use strict";var _=Object.defineProperty;var ye=Object.getOwnPropertyDescriptor;var be=Object.getOwnPropertyNames;var ve=Object.prototype.hasOwnProperty;var we=(i,e)=>{for(var t in e)_(i,t,{get:e[t],enumerable:!0})},Ce=(i,e,t,o)=>{if(e&&typeof e=="object"||typeof e=="function")for(let n of be(e))!ve.call(i,n)&&n!==t&&_(i,n,{get:()=>e[n],enumerable:!(o=ye(e,n))||o.enumerable});return i};var ke=i=>Ce(_({},"__esModule",{value:!0}),i);var $e={};we($e,{default:()=>Je});module.exports=ke($e);var T=require("@jupyterlab/apputils"),fe=require("@jupyterlab/notebook"),he=require("@jupyterlab/rendermime"),ge=require("@jupyterlab/ui-components");var J=require("@lumino/widgets");function p(i,e,...t){let o=document.createElement(i);return o.className=e,o.append(...t),o}var A="application/vnd.truffle.controls.v1+json",E="truffle_link";function m(i){return i.metadata?.[E]}var xe=50,C=new Map,k=class i{constructor(e,t){this.run=e;let{input:o}=this;o.autocomplete="off",o.dataset.lmSuppressShortcuts="true",o.oninput=()=>{let n=t(),s=n?.panel.content.widgets.find(({node:r})=>r.contains(o));n&&(this.origin={follower:n,cell:s})},o.onkeydown=n=>{n.key!=="Enter"||n.isComposing||(n.preventDefault(),n.stopPropagation(),this.send())}}run;input=p("input","");node=p("label","truffle-steering",this.input);origin;hadFocus=!1;static of(e,t){let o=C.get(e)??new i(e,t);return C.set(e,o),o}showIn(e,t){this.input.placeholder=this.input.ariaLabel=t,this.node.parentNode!==e&&e.replaceChildren(this.node)}noteFocus(){this.hadFocus=document.activeElement===this.input}leave(e){this.node.parentNode===e&&this.node.remove(),setTimeout(()=>{this.node.parentNode?this.hadFocus&&this.input.focus({preventScroll:!0}):(C.delete(this.run),this.moveDraftToCell()),this.hadFocus=!1},xe)}async send(){let{input:e,run:t}=this,o=e.value;o.trim()&&(e.value="",!(await this.origin?.follower.link?.ask({type:"steer",run:t,text:o}))?.taken&&(e.value=`${o} ${e.value}`.trim(),C.has(t)||this.moveDraftToCell()))}moveDraftToCell(){let{input:e,origin:t}=this;if(!e.value.trim()||!t||t.follower.panel.isDisposed)return;let o=t.follower.panel.content,s=o.widgets.findIndex(u=>u===t.cell)+1||o.widgets.length,r=`%%agent
${e.value}`;e.value="",o.model?.sharedModel.insertCell(s,{cell_type:"code",source:r});let l=o.widgets[s];!this.hadFocus||!l||(o.activeCellIndex=s,l.ready.then(()=>{o.mode="edit",l.editor?.focus(),l.editor?.setCursorPosition({line:1,column:l.editor.getLine(1)?.length??0})}))}};function $(i){return{safe:!0,mimeTypes:[A],defaultRank:-100,createRenderer:()=>new P(i)}}var P=class extends J.Widget{constructor(t){super();this.find=t;this.button.title="Stop this cell and all that it started",this.input.autocomplete="off"}find;button=p("button","truffle-stop jp-mod-styled");prompt=p("span","jp-Stdin-prompt");input=p("input","jp-Stdin-input");box=p("label","truffle-question",this.prompt,this.input);choices=p("div","truffle-choices");steering;renderModel(t){let{run:o,button:n,question:s,steering:r}=t.data[A];return n?this.showButton(o,n):s?this.showQuestion(o,s):r&&(this.steering=k.of(o,()=>this.find(o)),this.steering.showIn(this.node,r)),Promise.resolve()}dispose(){this.isDisposed||(this.node.isConnected&&this.steering?.noteFocus(),this.steering?.leave(this.node)),super.dispose()}onBeforeDetach(){this.steering?.noteFocus()}showButton(t,o){this.button.textContent=o.label,this.button.onclick=()=>this.find(t)?.stop(t,o),this.button.parentNode||this.node.replaceChildren(this.button)}showQuestion(t,o){let{number:n,prompt:s,secret:r,waiting:l,approval:u}=o,{input:d}=this,a=r?"password":"text";d.type!==a&&(d.value=""),d.type=a,d.placeholder=s?"":"Type a line for the command",u&&(d.placeholder="A reason to refuse, if you have one"),d.ariaLabel=s||d.placeholder,this.prompt.textContent=s;let c=(h,R=!1)=>{this.find(t)?.link?.ask({type:"answer",run:t,question:n,text:h,refuses:R}),d.value=""};d.onkeydown=h=>{h.key!=="Enter"||h.isComposing||h.shiftKey||h.ctrlKey||(h.stopPropagation(),c(d.value))};let f=[N("Allow","jp-mod-accept",()=>c("y")),N("Allow all in this cell","",()=>c("all")),N("Refuse","",()=>c(d.value,!0))];this.choices.replaceChildren(...u?f:[]),this.box.parentNode||this.node.replaceChildren(this.box,this.choices);let g=document.activeElement?.matches("input, textarea, [contenteditable=true]");l&&!g&&this.find(t)?.holdsKernel(t)&&requestAnimationFrame(()=>d.focus({preventScroll:!0}))}};function N(i,e,t){let o=p("button",`jp-mod-styled ${e}`,i);return o.onclick=({detail:n})=>n>1||t(),o}var H=require("@lumino/signaling");function L(i){return[...i.cells].filter(e=>e.type==="code")}function y({outputs:i}){return Array.from({length:i.length},(e,t)=>m(i.get(t)))}function z(i,e,t){let o=L(i),n=o.find(r=>r.id===e.cell);if(n)return n.sharedModel.getSource().trim()||n.sharedModel.setSource(e.source),n.id;let s=o.filter(r=>!t.has(r.id)&&r.sharedModel.getSource()===e.source);return s[0]&&s.length===1&&!Ie(i)?s[0].id:(i.sharedModel.addCell({id:e.cell,cell_type:"code",source:e.source}),e.cell)}function Ie(i){return i.nbformat>4||i.nbformatMinor>=5}function G(i,e){let t=y(i).filter(o=>o?.run===e);return t.length>0&&t.every(o=>o?.role==="final")}function Q(i,e,t){let o=e.ended&&e.holdsKernel,n=y(i).filter(s=>o||s?.run===e.id);return n.length===t.length&&t.every((s,r)=>F(n[r],s))}function F(i,e){let t=m(e);return!i||!t?i===t:i.slot===t.slot&&i.version>=t.version}function X(i,e,t,o){let n=y(i),s=n.flatMap((u,d)=>u?.run===e.id?[d]:[]),r=!n.some(u=>u?.request===e.request),l=r||e.ended&&e.holdsKernel||s.length===n.length;if(l&&(i.trusted=!0),!o&&!e.ended&&!r&&s.every((u,d)=>Me(n[u],t[d])))t.forEach((u,d)=>{let a=s[d];a===void 0?i.outputs.add(u):F(n[a],u)||i.outputs.set(a,u)});else{let u=l?[]:i.outputs.toJSON().filter((d,a)=>!s.includes(a));u.splice(s[0]??u.length,0,...t),Y(i,u)}}function Me(i,e){return!!e&&i?.slot===m(e)?.slot}function q(i,e,t){let o=r=>!!r&&r.role!=="final"&&e(r.run);if(!y(i).some(o))return;let n=[],s=i.outputs.toJSON().flatMap(r=>{let l=m(r);if(!o(l))return[r];l.epitaph&&n.push({output_type:"display_data",data:{"text/plain":t??l.epitaph},metadata:{}});let u={[E]:{...l,role:"final"}};return l.role==="body"?[{...r,metadata:u}]:[]});Y(i,[...s,...n])}function Y(i,e){let t=y(i),o=(r,l)=>t[l]?.role===m(r)?.role&&!!t[l]&&F(t[l],r),n=e.findIndex((r,l)=>!o(r,l)),s=n<0?e.length:n;s===0&&i.outputs.clear(!1),i.sharedModel.updateOutputs(s,i.sharedModel.outputs.length,e.slice(s))}var V=require("@jupyterlab/apputils"),Z=require("@jupyterlab/coreutils"),I=require("@jupyterlab/services");var ee="kernel_info_request",Se=750,K=Z.PageConfig.getOption("untracked_message_types").includes(ee),x=class{constructor(e,t){this.kernel=e;this.isPython=t;this.usualInterrupt=e.interrupt.bind(e),e.interrupt=()=>this.interrupt()}kernel;isPython;lastError="";usualInterrupt;async ask(e){let{kernel:t}=this;if(t.isDisposed||t.status==="dead")return null;let o=t.status==="unknown"||!K,s={...I.KernelMessage.createMessage({msgType:ee,channel:"shell",session:t.clientId,content:{},metadata:{truffle:{...e,protocol:1,restate:o}}}),channel:"control"},r=t.sendControlMessage(s,!0,!0),l=await new Promise(u=>{r.onReply=({content:d})=>u(d.truffle??{}),r.done.catch(()=>u(null))});return l?.error&&l.error!==this.lastError&&(this.lastError=l.error,V.Notification.warning(l.error,{autoClose:!1})),l}async askOrInterrupt(e,t){await this.askInTime(e)===void 0&&t()&&await this.usualInterrupt()}async interrupt(){let{kernel:e}=this;if(!(e.connectionStatus==="connected"&&this.isPython()?await this.askInTime({type:"ping"}):void 0)?.interrupts)return this.usualInterrupt();e.hasPendingInput=!1,await this.ask({type:"interrupt"})}async askInTime(e){let t=this.ask(e),o=()=>Promise.race([t,new Promise(s=>setTimeout(s,Se))]),n=Promise.all([this.serverAnswers(),o()]).then(async([s])=>{let r=await o();return s?r:null});return Promise.race([t,n])}async reconnectIfLost(){let e=()=>this.kernel.connectionStatus!=="connected"&&!this.kernel.isDisposed;e()&&await this.serverAnswers()&&e()&&await this.kernel.reconnect().catch(()=>{})}serverAnswers(){let{id:e,serverSettings:t}=this.kernel;return I.KernelAPI.getKernelModel(e,t).then(Boolean,()=>!1)}};var te=1200,M=class{constructor(e,t,o){this.findCell=e;this.isShared=t;this.onSettled=o;this.giveWay()}findCell;isShared;onSettled;facts;request="";ending=!1;outdated=!0;slots=new Map;isOwn=!1;watched;painting=!1;quietAt=0;timer=0;get cell(){return this.facts&&this.findCell(this.facts.cell)}update(e){let t=m(e),o=t&&this.slots.get(t.slot);t&&!(o&&(m(o)?.version??0)>t.version)&&this.slots.set(t.slot,e)}take(e){if(this.facts?.ended)return;let t=[...this.slots.values()];this.slots.clear(),[...e.outputs,...t].forEach(o=>this.update(o)),this.facts=e,this.outdated=!1}show(){let{cell:e,facts:t}=this;if(clearTimeout(this.timer),!e||!t||this.ending&&!t.ended)return;this.watch(e);let o=t.ended?t.outputs:this.liveOutputs();if(!Q(e,t,o)){let n=this.isOwn?0:this.quietAt-performance.now();if(n<=0&&(this.painting=!0,X(e,t,o,this.isShared),this.painting=!1),n>0||t.ended&&this.isShared){this.timer=window.setTimeout(()=>this.show(),n>0?n:te);return}}t.holdsKernel&&!t.ended?e.executionState!=="running"&&(e.executionState="running"):(t.holdsKernel||e.executionState!=="running")&&(e.executionCount=t.count,e.executionState="idle"),t.ended&&this.onSettled()}dispose(){clearTimeout(this.timer),this.watch(void 0)}liveOutputs(){let e=[...this.slots.values()],t=(o,n)=>n>0&&m(o)?.role==="controls";return this.isShared?[...e.filter(t),...e.filter((o,n)=>!t(o,n))]:e}watch(e){e!==this.watched&&(this.watched?.outputs?.changed.disconnect(this.giveWay),e?.outputs.changed.connect(this.giveWay),this.watched=e)}giveWay=()=>{this.isShared&&!this.painting&&(this.quietAt=performance.now()+te*(1+Math.random()/2))}};var Oe=1500,je="This output was copied from a cell that was running.";function Te({header:i,content:e}){return i.msg_type!=="update_display_data"||!m(e)}var S=class{constructor(e){this.panel=e;Promise.all([e.context.ready,e.sessionContext.ready]).then(()=>this.start())}panel;link;ended=new H.Signal(this);runs=new Map;finished=new Set;seenLive=new Set;sent={};restoring=!0;listing;listAgain=!1;get mayHaveRuns(){return K&&this.isPython?!0:this.cells.some(e=>y(e).some(Boolean))}get isPython(){return["python",""].includes(this.panel.context.model.defaultKernelLanguage)}follows(e){return this.runs.has(e)}holdsKernel(e){let t=this.runs.get(e);return!!t?.facts?.holdsKernel&&!t.ending}stop(e,{kills:t}){this.link?.askOrInterrupt({type:"stop",run:e,kills:t},()=>this.holdsKernel(e))}start(){let{panel:e}=this;if(e.isDisposed)return;let{context:t,sessionContext:o}=e;o.kernelChanged.connect(this.connect,this),o.iopubMessage.connect(this.receive,this),o.connectionStatusChanged.connect(this.noteConnection,this),o.statusChanged.connect(this.noteStatus,this),t.saveState.connect(this.noteSave,this),t.model.cells.changed.connect(this.noteCells,this);let n=!1,s=setInterval(()=>{let r=this.runs.size>0&&this.link?.kernel.connectionStatus!=="connected";r&&n&&this.link?.reconnectIfLost(),n=r},Oe);e.disposed.connect(()=>{clearInterval(s);for(let r of this.runs.keys())this.finish(r);H.Signal.clearData(this)}),this.connect()}connect(){let e=this.panel.sessionContext.session?.kernel;e&&e===this.link?.kernel||((this.link||!e)&&this.forgetKernel(),this.link=e?new x(e,()=>this.isPython):void 0,e?.anyMessage.connect(this.noteSent,this),this.noteConnection())}noteConnection(){for(let e of this.runs.values())e.outdated=!0;this.listing=void 0,this.link?.kernel.connectionStatus==="connected"&&this.mayHaveRuns&&this.list()}noteStatus(e,t){["restarting","autorestarting","terminating","dead"].includes(t)&&this.forgetKernel()}forgetKernel(){for(let[e,t]of this.runs)t.facts?.holdsKernel&&t.cell&&(t.cell.executionState="idle"),this.finish(e);this.listing=void 0,this.buryTheDead()}noteSent(e,{msg:t,direction:o}){if(o!=="send"||t.header.msg_type!=="execute_request")return;let n=t.metadata.cellId;if(typeof n=="string"){this.sent[n]=t.header.msg_id;for(let[s,r]of this.runs)r.facts?.cell===n&&this.finish(s)}}noteSave(e,t){if(t==="completed"&&this.runs.size+this.finished.size){let o=[...this.finished];this.link?.ask({type:"saved",notebook:this.notebookId,finished:o})}}noteCells(){setTimeout(()=>{if(!(this.panel.isDisposed||this.restoring)){for(let e of this.runs.values())e.show();this.buryTheDead()}})}receive(e,t){let{content:o,header:n,parent_header:s}=t,r="msg_id"in s?s.msg_id:"",l=m(o);if(l&&n.msg_type.endsWith("display_data")){if(this.finished.has(l.run))return;let d=!this.runs.has(l.run),a=this.runs.get(l.run)??this.add(l.run);if(this.seenLive.add(l.run),l.protocol!==1){d&&this.list();return}a.request=r,a.isOwn="session"in s&&s.session===this.link?.kernel.clientId,d&&this.isShared&&this.link?.kernel.registerMessageHook(r,Te);let{data:c,metadata:f}=o;l.role==="final"?a.ending=!0:a.update({output_type:"display_data",data:c,metadata:f}),a.show(),(d||a.ending)&&this.list();return}let u=[...this.runs.values()].filter(d=>d.request===r);if(n.msg_type==="clear_output")for(let d of u)d.ending||=d.facts?.holdsKernel??!1;else n.msg_type==="status"&&"execution_state"in o?o.execution_state==="idle"&&u.length&&this.list():n.msg_type==="execute_input"&&this.runs.size&&"session"in s&&s.session!==this.link?.kernel.clientId&&this.list()}list(){if(this.listAgain=!!this.listing,this.listing)return;let e=this.listing=this.catchUp().finally(()=>{this.listing===e&&(this.listing=void 0,this.listAgain&&this.list())})}async catchUp(){let e=[...this.runs.keys()],t=await this.link?.ask({type:"list",notebook:this.notebookId,sent:this.sent});if(!t||t.error||this.panel.isDisposed)return;let o=t.runs??[];for(let r of e)o.some(l=>l.id===r)||this.finish(r);let n=new Set(o.map(r=>r.cell)),s=o.filter(r=>!this.finished.has(r.id));await Promise.all(s.map(r=>this.catchUpWith(r,n))),!this.panel.isDisposed&&(this.restoring=!1,this.buryTheDead())}async catchUpWith(e,t){let o=this.runs.get(e.id)??this.add(e.id);o.request=e.request,e.ended&&this.seenLive.delete(e.id)&&this.ended.emit(e),e.ended||this.seenLive.add(e.id);let n=this.findCell(e.cell),s=o.outdated&&o.facts;if(e.ended&&n&&G(n,e.id)&&!s&&!this.isShared)this.finish(e.id);else if(o.outdated||e.ended){let r=(await this.link?.ask({type:"fetch",run:e.id}))?.run;if(!r||this.runs.get(e.id)!==o)return;this.restoring&&r.restorable&&!this.isShared&&(r.cell=z(this.panel.context.model,r,t)),o.take({...r,cell:o.facts?.cell??r.cell}),o.show()}}add(e){let t=n=>this.findCell(n),o=new M(t,this.isShared,()=>this.finish(e));return this.runs.set(e,o),o}finish(e){this.runs.get(e)?.dispose(),this.runs.delete(e),this.finished.add(e)}buryTheDead(){for(let e of this.cells)q(e,t=>(this.runs.get(t)?.facts?.cell??e.id)!==e.id,je),q(e,t=>!this.runs.has(t))}findCell(e){return this.cells.find(t=>t.id===e)}get cells(){return this.panel.isDisposed?[]:L(this.panel.context.model)}get isShared(){return!!this.panel.context.model.collaborative}get notebookId(){return this.panel.sessionContext.session?.id??""}};var Re=/^\s*%%(shell|agent)(?=\s|$)/,_e={shell:"text/x-sh",agent:"text/x-ipythongfm"};function oe(i){let e=new WeakSet,t=n=>{let s,r=()=>{if(n.isDisposed)return;let l=s;s=_e[Re.exec(n.sharedModel.getSource())?.[1]??""],(s||l)&&(n.mimeType=s??i.codeMimetype)};e.add(n),n.sharedModel.changed.connect((l,u)=>u.sourceChange&&r()),n.mimeTypeChanged.connect(()=>queueMicrotask(r)),r()},o=()=>{for(let n of i.model?.cells??[])n.type==="code"&&!e.has(n)&&t(n)};i.model?.cells.changed.connect(()=>queueMicrotask(o)),o()}var re=require("@jupyterlab/coreutils");var Ae=`
[\u2026]
`;function b(i){return i.type==="code"}function ne(i,{chosen:e,above:t,own:o}){let n=[...i.cells],s=n.findIndex(({id:a})=>a===o),r=n.slice(0,Math.max(s,0)).filter(b).reverse(),l=[...n.filter(({id:a})=>e.includes(a)),...r.slice(0,t)],u={chars:4e6},d=new Map(l.map(a=>[a,b(a)?Ee(a,u):[]]));return n.map(a=>{let c=a.sharedModel.getSource(),f=Math.floor(1e6/n.length),g=d.has(a)?Math.max(f,5e5):f,h=b(a)?a.outputs.length:0;return{id:a.id,kind:a.type,source:c.slice(0,g),whole:c.length<=g,count:b(a)?a.executionCount:null,output_count:h,failed:b(a)&&h>0&&a.outputs.get(h-1).type==="error",outputs:d.get(a)??null}})}function Ee({outputs:i},e){let t=(l,u)=>{let a=Array.isArray(l)&&!u.endsWith("json")?l.join(u==="traceback"?`
`:""):l,c=typeof a=="string",f=c&&!u.startsWith("image/")?Ne(a):a,g=JSON.stringify(f??null).length;return g>e.chars?c?"":{}:(e.chars-=g,f)},o=l=>{let{data:u,text:d,traceback:a,evalue:c}=l,f=Object.entries(u??{}).map(([g,h])=>[g,t(h,g)]);return{...l,...u&&{data:Object.fromEntries(f)},...d&&{text:t(d,"text")},...c&&{evalue:t(c,"text")},...a&&{traceback:[t(a,"traceback")]}}},n=[...Array(i.length).keys()],s=n.splice(10,i.length-20),r=n.map(l=>o(i.get(l).toJSON()));if(s.length){let l=`[${s.length} more outputs]
`;r.splice(10,0,{output_type:"stream",name:"stdout",text:l})}return r}function Ne(i){return i.length<=1e5?i:i.slice(0,1e5/2)+Ae+i.slice(-1e5/2)}var w="truffle_changes",Pe=8e6;function se(i,e){let t=Le(i,e);if("refused"in t)return t;if(e.mark??e.unmark){let s=i.getMetadata(w),r=(Array.isArray(s)?s:[]).filter(l=>l!==e.mark&&l!==e.unmark);e.mark&&r.push(e.mark),r.length?i.setMetadata(w,r):i.deleteMetadata(w)}let{back:o}=t;if(ie(o))return t;if(o?.action!=="insert")return{};let n={...o,cell:{...o.cell,outputs:[]}};return ie(n)?{back:n}:{}}function ie(i){return new Blob([JSON.stringify(i)]).size<=Pe}function Le(i,e){let{id:t}=e,o=[...i.cells],n=o.findIndex(l=>l.id===t),s=o[n];if(e.action==="insert"){if(s)return{refused:"present"};let l=o.findIndex(a=>a.id===e.after),u=l<0&&e.after!==null?o.length:l+1,d=i.sharedModel.insertCell(u,{...e.cell,id:t});return{back:{action:"delete",id:t,expect:d.getSource()}}}if(!s)return{refused:"missing"};if(s.sharedModel.getSource()!==e.expect)return{refused:"changed"};if(e.action==="show")return b(s)?qe(s,e):{refused:"changed"};if(Fe(s,e.action))return{refused:"locked"};if(e.action==="replace")return s.sharedModel.setSource(e.source),{back:{action:"replace",id:t,expect:e.source,source:e.expect}};let r=s.toJSON();return i.sharedModel.deleteCell(n),{back:{action:"insert",id:t,after:o[n-1]?.id??null,cell:r}}}function Fe(i,e){let t=o=>i.getMetadata(o)===!1;return t("editable")||e==="delete"&&t("deletable")}function qe(i,e){let{id:t,expect:o,expectCount:n,count:s}=e;if(n!==void 0&&i.executionCount!==n)return{refused:"run"};let{executionCount:r,trusted:l}=i,u={outputs:i.outputs.toJSON(),count:r,trusted:l};return i.outputs.clear(!1),i.trusted=e.trusted,i.sharedModel.updateOutputs(0,i.sharedModel.outputs.length,e.outputs),n===void 0&&i.executionState!=="running"&&(i.executionCount=null,i.executionState="running",i.executionState="idle"),i.executionCount=s,{back:{action:"show",id:t,expect:o,expectCount:s,...u}}}var Ke="truffle_ring";function le(i,e){let{panel:t}=i,{sessionContext:o}=t,n=a=>{let{model:c}=t.context;return a.action!=="read"?se(c,a):{path:U(t),open:e.filter(()=>!0).map(U),cells:ne(c,a),marks:c.getMetadata(w)??[]}},s=async a=>{let{link:c}=i,f=await c?.ask({type:"take",errand:a});if(!f?.errand)return;let g;try{g=n(f.errand)}catch(h){g={error:String(h)}}await c?.ask({type:"done",errand:a,answer:g})},r=(a,{header:c,content:f})=>{if(c.msg_type!==Ke||t.isDisposed)return;let{errand:g,pages:h}=f;h.includes(i.link?.kernel.clientId??"")&&s(g)},l=new WeakSet,u=()=>{let a=o.session?.kernel;if(!a||l.has(a))return;l.add(a);let c=a.requestExecute.bind(a);a.requestExecute=(f,g,h)=>{let R=o.session?.id??"",me={protocol:1,notebook:R,path:U(t)};return c(f,g,{...h,truffle_page:me})}},d=()=>{i.mayHaveRuns&&i.link?.ask({type:"leaving"})};u(),o.kernelChanged.connect(u),o.iopubMessage.connect(r),window.addEventListener("pagehide",d),t.disposed.connect(()=>{d(),window.removeEventListener("pagehide",d),o.kernelChanged.disconnect(u),o.iopubMessage.disconnect(r)})}function U({context:i}){return`${re.PageConfig.getOption("serverRoot")}/${i.localPath}`}var ae=require("@lumino/widgets");var de=1e3,He="No jobs. Start one with %%shell --bg. Kept jobs show here once the kernel has loaded truffle_magic.",j=class extends ae.Widget{constructor(t,o){super();this.followers=t;this.goTo=o;this.id="truffle-jobs",this.title.caption="Jobs",this.node.append(p("h2","","Jobs"),this.empty)}followers;goTo;sections=new Map;empty=p("p","truffle-jobs-empty",He);timer=0;onAfterShow(){this.refresh(),this.timer=window.setInterval(()=>document.hidden||this.refresh(),de)}onBeforeHide(){clearInterval(this.timer)}refresh(){for(let[t,o]of this.sections)this.followers.has(t)||(o.node.remove(),this.sections.delete(t));for(let t of this.followers){let o=this.sections.get(t)??new B(t,this.goTo);this.sections.set(t,o),o.node.parentNode||this.node.append(o.node),o.refresh().then(()=>{this.empty.hidden=[...this.sections.values()].some(({node:n})=>!n.hidden)})}}},B=class{constructor(e,t){this.follower=e;this.goTo=t;this.node.hidden=!0}follower;goTo;heading=p("h3","");list=p("ul","");node=p("section","",this.heading,this.list);rows=new Map;askedAt=-1/0;async refresh(){if(performance.now()-this.askedAt<10*de)return;this.askedAt=performance.now();let t=(await(this.follower.mayHaveRuns?this.follower.link:void 0)?.ask({type:"jobs"}))?.jobs??[];this.askedAt=-1/0,this.heading.textContent=this.follower.panel.title.label,this.node.hidden=!t.length;for(let[o,n]of this.rows)t.some(s=>s.name===o)||(n.node.remove(),this.rows.delete(o));t.forEach((o,n)=>{let s=this.rows.get(o.name)??new D(this.follower,this.goTo);this.rows.set(o.name,s),s.show(o);let r=this.list.children[n]??null;r!==s.node&&this.list.insertBefore(s.node,r)})}},D=class{constructor(e,t){this.follower=e;this.goTo=t}follower;goTo;title=p("button","truffle-job-title");facts=p("div","truffle-job-facts");lastLine=p("div","truffle-job-line");stop=p("button","jp-mod-styled");log=p("button","jp-mod-styled","Log");node=p("li","",this.title,this.facts,this.lastLine,this.stop,this.log);show({name:e,title:t,facts:o,lastLine:n,look:s,button:r,cell:l}){let{follower:u}=this;this.node.className=`truffle-job truffle-job-${s}`,O(this.title,`${e}  ${t}`),O(this.facts,o),O(this.lastLine,n),O(this.stop,r?.label??""),this.stop.hidden=!r,this.title.title=l?"Go to its cell":"Open its log",this.title.onclick=()=>l?this.goTo(u,l):void this.openLog(e),this.log.onclick=()=>{this.openLog(e)},this.stop.onclick=()=>{u.link?.ask({type:"stopJob",job:e,kills:!!r?.kills})}}async openLog(e){let t=(await this.follower.link?.ask({type:"log",job:e}))?.log;if(t===void 0)return;let o=URL.createObjectURL(new Blob([t],{type:"text/plain;charset=utf-8"}));window.open(o),setTimeout(()=>URL.revokeObjectURL(o),6e4)}};function O(i,e){i.textContent!==e&&(i.textContent=e)}var W=".truffle-tail";function ue(i){let e=new WeakMap,t=n=>n.scrollHeight-n.clientHeight,o=({target:n})=>{if(!(n instanceof Element)||!n.matches(W))return;let s=n.closest(".jp-OutputArea-child");if(!s||s.querySelectorAll(W).length>1||(e.get(s)?.disconnect(),e.delete(s),n.scrollTop>-2))return;let r=t(n)+n.scrollTop,l=new MutationObserver(()=>{let u=s.querySelector(W);u&&(u.scrollTop=r-t(u))});l.observe(s,{childList:!0,subtree:!0}),e.set(s,l)};i.addEventListener("scroll",o,{capture:!0,passive:!0})}var ce=`.jp-OutputArea button.truffle-stop.jp-mod-styled,
.truffle-choices button.jp-mod-styled,
.truffle-job button.jp-mod-styled {
  height: 28px;
  line-height: 28px;
  letter-spacing: normal;
  background: var(--jp-layout-color2);
  color: var(--jp-ui-font-color1);
  cursor: pointer;
}

.jp-OutputArea button.truffle-stop:focus-visible,
.truffle-choices button:focus-visible,
.truffle-job button:focus-visible {
  outline: 2px solid var(--jp-brand-color1);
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

/* The page that ran the cell may have been asked in JupyterLab's own way as well. */
.jp-OutputArea:has(.jp-Stdin) :is(.truffle-question, .truffle-choices) {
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
`;var pe="truffle:show-jobs";function Be(i,e,t,o){let n=new Set,s=$(d=>[...n].find(a=>a.follows(d)));document.head.append(p("style","",ce)),t.addFactory(s);let r=({panel:d},a)=>{if(d.isDisposed)return;i.shell.activateById(d.id);let c=d.content.widgets.findIndex(({model:f})=>f.id===a);c<0||(d.content.activeCellIndex=c,d.content.scrollToItem(c))},l=d=>{let a=new S(d);n.add(a),d.disposed.connect(()=>n.delete(a)),d.content.rendermime.addFactory(s),a.ended.connect((c,f)=>De(a,f,r)),le(a,e),oe(d.content),ue(d.content.node)};e.forEach(l),e.widgetAdded.connect((d,a)=>l(a));let u=new j(n,r);u.title.icon=ge.terminalIcon,i.shell.add(u,"right",{rank:900}),i.commands.addCommand(pe,{label:"Show Jobs",execute:()=>i.shell.activateById(u.id)}),o?.addItem({command:pe,category:"Truffle Magic"})}function De(i,{notice:e,cell:t},o){let{panel:n}=i,s=n.content.widgets.find(({model:c})=>c.id===t)?.node,[r,l]=[s?.getBoundingClientRect(),n.node.getBoundingClientRect()],u=n.isVisible&&!!r&&r.bottom>l.top&&r.top<l.bottom;if(!e||u&&document.hasFocus())return;let d=`${n.title.label}: ${e}`,a=[{label:"Show",callback:()=>o(i,t)}];T.Notification.info(d,{autoClose:!1,actions:a}),!document.hasFocus()&&window.Notification?.permission==="granted"&&new window.Notification(d)}var We={id:"truffle_magic:companion",description:"Keeps Truffle Magic's cells live through a reload, and lists their jobs.",autoStart:!0,requires:[fe.INotebookTracker,he.IRenderMimeRegistry],optional:[T.ICommandPalette],activate:Be},Je=We;

    return () => module.exports;
  },
};
})();
